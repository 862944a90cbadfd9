//! Leases, fencing tokens and leader election on a store that you already have.
