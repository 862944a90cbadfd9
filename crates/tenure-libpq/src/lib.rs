//! Connects to PostgreSQL with libpq's meaning of a connection string.
