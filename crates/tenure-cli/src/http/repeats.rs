//! Keeping an order that arrives twice from being carried out twice.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::request::Parts;

use super::refusal::{Code, Refusal};

const REMEMBERED: usize = 1024;
const MAX_KEY_BYTES: usize = 128;

/// The `Idempotency-Key`s of this node's last orders.
#[derive(Clone, Default)]
pub struct Repeats(Arc<Mutex<VecDeque<Vec<u8>>>>);

impl Repeats {
    pub fn check(&self, parts: &Parts) -> Result<(), Refusal> {
        let key = parts.headers.get("idempotency-key").filter(|_| !parts.method.is_safe());
        let Some(key) = key.map(|key| key.as_bytes().to_vec()) else { return Ok(()) };
        if key.len() > MAX_KEY_BYTES {
            let limit = format!("an Idempotency-Key is at most {MAX_KEY_BYTES} bytes");
            return Err(Code::BadRequest.because(limit));
        }
        let mut seen = super::lock(&self.0);
        if seen.contains(&key) {
            return Err(Code::Refused.because(
                "this order has arrived before, and may have been carried out; look before you repeat it",
            ));
        }
        seen.truncate(REMEMBERED - 1);
        seen.push_front(key);
        Ok(())
    }
}
