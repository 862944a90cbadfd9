//! The parts of a request, read so that a bad one is refused in JSON.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::refusal::{Code, Refusal};

/// A JSON body. An empty one reads as `{}`.
pub struct InBody<T>(pub T);

/// The query string.
pub struct InQuery<T>(pub T);

/// The variable part of the path.
pub struct InPath<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for InBody<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|error| Code::BadRequest.because(error))?;
        let body = Json::from_bytes(if bytes.is_empty() { b"{}" } else { &bytes });
        body.map(|Json(body)| Self(body))
            .map_err(|error| Code::BadRequest.because(error.body_text()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for InQuery<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|Query(it)| Self(it)).map_err(|error| Code::BadRequest.because(error.body_text()))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for InPath<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(it)| Self(it)).map_err(|error| Code::BadRequest.because(error.body_text()))
    }
}
