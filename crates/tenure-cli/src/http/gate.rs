//! What every request passes before it reaches a route.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tenure::Name;
use tokio::sync::watch;

use super::Closing;
use super::access::{Access, Role};
use super::connections::PARTING_TIME;
use super::console::FILES;
use super::refusal::{Code, Refusal};
use super::repeats::Repeats;

const MAX_BODY_BYTES: usize = 64 << 10;
const BODY_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Gate {
    pub access: watch::Sender<Arc<Access>>,
    pub is_loopback: bool,
    pub closing: Closing,
    pub repeats: Repeats,
}

/// The other end of a request's connection.
#[derive(Clone, Copy)]
pub struct Peer(pub SocketAddr);

/// Who sent a request that is not [public](is_public).
#[derive(Clone)]
pub struct Caller {
    /// For the history: `TOKEN@PEER`, or `http@PEER` where no token is needed.
    pub name: Name,
    /// The name of the token, unless none is needed.
    pub token: Option<Name>,
    pub role: Role,
}

/// Load balancers often cannot send a token, and the probes say no more than yes or no. The console's
/// files are the same on every node, and are what asks for a token.
pub fn is_public(path: &str) -> bool {
    matches!(path, "/" | "/healthz") || ["/leader/", FILES].iter().any(|it| path.starts_with(it))
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        parts.extensions.remove().ok_or_else(|| Code::Internal.because("this path has no caller"))
    }
}

impl Gate {
    pub fn before(self, routes: Router) -> Router {
        let no_route = || async { Code::NoSuchRoute.because("there is nothing at this path") };
        let no_method =
            || async { Code::MethodNotAllowed.because("this path takes other methods") };
        routes
            .fallback(no_route)
            .method_not_allowed_fallback(no_method)
            .layer(middleware::from_fn_with_state(self, pass))
    }

    async fn admit(&self, request: Request) -> Result<Request, Refusal> {
        let (mut parts, body) = request.into_parts();
        let access = self.access.borrow().clone();
        if self.is_loopback {
            check_host(&parts, &access)?;
        }
        check_origin(&parts, &access)?;
        if !is_public(parts.uri.path()) {
            let caller = authorize(&parts, &access)?;
            parts.extensions.insert(caller);
        }
        check_content_type(&parts)?;
        let body = read(body).await?;
        if !is_public(parts.uri.path()) {
            self.repeats.check(&parts)?;
        }
        Ok(Request::from_parts(parts, body))
    }
}

async fn pass(State(gate): State<Gate>, request: Request, next: Next) -> Response {
    // A node can act on the order to stop before the store's answer has reached the order's handler.
    let may_stop_this_node = request.uri().path() == "/api/v1/nodes/stop";
    let cut_short = async {
        gate.closing.begun().await;
        if may_stop_this_node {
            tokio::time::sleep(PARTING_TIME).await;
        }
    };
    let answer = async { Ok::<_, Refusal>(next.run(gate.admit(request).await?).await) };
    let mut response = tokio::select! {
        biased;
        answer = answer => answer.into_response(),
        () = cut_short => Code::Stopping.because("this node is stopping").into_response(),
    };
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// A header that is not text reads as an empty one, which passes no check.
fn text<'a>(parts: &'a Parts, name: &str) -> Option<&'a str> {
    parts.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A page can point its own domain at loopback, but its requests then carry that domain.
fn check_host(parts: &Parts, access: &Access) -> Result<(), Refusal> {
    let is_ours = |authority: Authority| {
        let host = authority.host();
        let mut names = ["localhost"].into_iter().chain(access.advertised_host.as_deref());
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || names.any(|name| name.eq_ignore_ascii_case(host))
    };
    // Browsers always send one; HTTP/1.0 health checks do not.
    if text(parts, "host").is_none_or(|host| host.parse().is_ok_and(is_ours)) {
        return Ok(());
    }
    Err(Code::ForeignHost
        .because("Host must be localhost, an IP address or the host of http.advertise"))
}

fn check_origin(parts: &Parts, access: &Access) -> Result<(), Refusal> {
    // A proxy in front may speak HTTPS to the browser.
    let schemes = ["https://"].into_iter().chain(access.tls.is_none().then_some("http://"));
    let is_own = |origin: &str| {
        let mut hosts = schemes.filter_map(|scheme| origin.strip_prefix(scheme));
        hosts.any(|host| Some(host) == text(parts, "host"))
    };
    // An image or a script is fetched without an Origin. A link to the console is harmless.
    let is_embedded = text(parts, "sec-fetch-site")
        .is_some_and(|site| !matches!(site, "same-origin" | "none") && parts.uri.path() != "/");
    if text(parts, "origin").is_none_or(is_own) && !is_embedded {
        return Ok(());
    }
    Err(Code::ForeignOrigin.because("pages from other origins may not call this API"))
}

/// Every route that changes or holds anything takes a method other than GET.
fn authorize(parts: &Parts, access: &Access) -> Result<Caller, Refusal> {
    let (mut token, mut role) = (None, Role::Admin);
    if !access.is_open() {
        let offered = text(parts, "authorization").and_then(|value| value.split_once(' '));
        let offered = offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let credential = offered.and_then(|(_, secret)| access.identify(secret.trim().as_bytes()));
        let credential = credential.ok_or_else(|| {
            Code::Unauthorized.because("send a token: Authorization: Bearer SECRET")
        })?;
        if credential.role == Role::ReadOnly && !parts.method.is_safe() {
            return Err(Code::Forbidden.because("this token is read-only"));
        }
        (token, role) = (Some(credential.name.clone()), credential.role);
    }
    let Peer(peer) = parts.extensions.get().expect("each connection names its peer");
    let full =
        format!("{}@{}", token.as_ref().map_or("http", Name::as_str), peer.ip().to_canonical());
    let name = Name::new(full).ok().or_else(|| token.clone());
    Ok(Caller { name: name.expect("only a token's name can make it too long"), token, role })
}

/// No form can send JSON, and a script must ask first, which is never granted.
fn check_content_type(parts: &Parts) -> Result<(), Refusal> {
    let kind = text(parts, "content-type").and_then(|value| value.split(';').next());
    let is_json = kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json"));
    if is_json || parts.method != Method::POST {
        return Ok(());
    }
    Err(Code::NotJson.because("a POST needs Content-Type: application/json, even with no body"))
}

async fn read(body: Body) -> Result<Body, Refusal> {
    let too_large = || Code::TooLarge.because(format!("a body is at most {MAX_BODY_BYTES} bytes"));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIME, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes().into()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Code::BadRequest.because(error)),
        Err(_) => Err(Code::TooSlow.because(format!("the body took more than {BODY_TIME:?}"))),
    }
}
