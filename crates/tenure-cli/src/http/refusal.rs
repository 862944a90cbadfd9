//! Refusals as JSON.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tenure::Error;
use tenure::node::OrderError;
use tenure::queue::{self, ClientError};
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
    NoSuchQueue,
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
    QueuesUnreachable,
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
            | Self::NoSuchQueue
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
            Self::StoreUnreachable | Self::QueuesUnreachable | Self::Stopping => {
                StatusCode::SERVICE_UNAVAILABLE
            }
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

impl From<ClientError> for Refusal {
    fn from(error: ClientError) -> Self {
        let code = match error {
            ClientError::Refused(queue::Refusal::NotFound) => Code::NoSuchQueue,
            ClientError::Refused(_) => Code::Refused,
            _ => Code::QueuesUnreachable,
        };
        code.because(error)
    }
}
