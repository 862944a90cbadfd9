//! Refusals as JSON, and the extractors that refuse that way.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure::Error;
use tenure::node::OrderError;
use utoipa::ToSchema;

pub type Answer<T> = Result<Json<T>, Refusal>;

/// Why a request was not carried out.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Refusal {
    error: Code,
    /// What failed and what to try, for people.
    message: String,
}

/// The kind of a refusal, for programs.
#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    BadRequest,
    Unauthorized,
    Forbidden,
    ForeignOrigin,
    NoSuchRoute,
    NoSuchNode,
    NoSuchService,
    NoSuchJob,
    NoSuchMember,
    MethodNotAllowed,
    TooSlow,
    Ambiguous,
    Busy,
    Lost,
    NotHeld,
    NoStandby,
    Refused,
    TokenRequired,
    TooLarge,
    NotJson,
    ForeignHost,
    TooMany,
    StoreFailed,
    Internal,
    StoreUnreachable,
    Stopping,
}

impl Code {
    pub fn because(self, message: impl ToString) -> Refusal {
        Refusal { error: self, message: message.to_string() }
    }

    fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden | Self::ForeignOrigin | Self::ForeignHost => StatusCode::FORBIDDEN,
            Self::NoSuchRoute
            | Self::NoSuchNode
            | Self::NoSuchService
            | Self::NoSuchJob
            | Self::NoSuchMember => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Ambiguous
            | Self::Busy
            | Self::Lost
            | Self::NotHeld
            | Self::NoStandby
            | Self::Refused
            | Self::TokenRequired => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::NotJson => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::TooMany => StatusCode::TOO_MANY_REQUESTS,
            Self::StoreFailed | Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::StoreUnreachable | Self::Stopping => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match self.error {
            Code::Unauthorized => Some((header::WWW_AUTHENTICATE, "Bearer")),
            Code::TooMany | Code::StoreUnreachable => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        let advice = advice.map(|(name, value)| [(name, HeaderValue::from_static(value))]);
        (self.error.status(), advice, Json(self)).into_response()
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Store(store) if store.kind() == tenure::StoreErrorKind::HeldBack => Code::Busy,
            Error::Store(store) if store.is_transient() => Code::StoreUnreachable,
            Error::Store(_) => Code::StoreFailed,
            Error::Name(_) | Error::Config(_) | Error::Group | Error::Path | Error::Value => {
                Code::BadRequest
            }
            Error::AmbiguousLabel(..) | Error::Order(OrderError::Ambiguous(..)) => Code::Ambiguous,
            Error::Order(OrderError::NoSuchNode(_)) => Code::NoSuchNode,
            Error::Order(OrderError::NoSuchService(_)) => Code::NoSuchService,
            Error::NoSuchJob(_) => Code::NoSuchJob,
            Error::Order(_) | Error::Job(..) | Error::NoCrontab(_) | Error::ForeignHolder(..) => {
                Code::Refused
            }
            Error::NotHeld(_) | Error::Cancelled(_) => Code::NotHeld,
            Error::NoStandby(_) | Error::NoSuchStandby(..) => Code::NoStandby,
            Error::Lost(..) => Code::Lost,
            Error::Left => Code::NoSuchMember,
            _ => Code::Internal,
        };
        code.because(error)
    }
}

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
