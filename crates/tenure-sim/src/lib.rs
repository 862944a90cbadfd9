//! The seeded simulator, the model check and the history checkers.
