//! The console's page, scripts and styles, which are part of the binary.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Where they are served, but for the page itself.
pub const FILES: &str = "/console/web/";

/// Nothing inline, nothing from elsewhere, and no way from a string to markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embedded {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../../console/web/", $name)))),*]
    };
}

const ALL: &[(&str, &str)] = embedded! {
    "index.html" "icon.svg"
    "styles/base.css" "styles/frame.css" "styles/parts.css" "styles/charts.css"
    "main.js" "api.js" "dom.js" "feed.js" "format.js" "orders.js" "route.js"
    "frame/confirm.js" "frame/header.js" "frame/sign-in.js" "frame/trouble.js"
    "parts/basics.js" "parts/chart.js" "parts/events.js" "parts/strip.js" "parts/table.js"
    "parts/timeline.js"
    "pages/index.js" "pages/events.js" "pages/job.js" "pages/jobs.js" "pages/lease.js"
    "pages/leases.js" "pages/node.js" "pages/nodes.js" "pages/overview.js" "pages/queue.js"
    "pages/queues.js" "pages/services.js"
};

pub fn routes() -> Router {
    ALL.iter().fold(Router::new(), |router, &(name, text)| {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("/".to_owned(), "text/html; charset=utf-8"),
            Some("css") => (format!("{FILES}{name}"), "text/css; charset=utf-8"),
            Some("svg") => (format!("{FILES}{name}"), "image/svg+xml"),
            _ => (format!("{FILES}{name}"), "text/javascript; charset=utf-8"),
        };
        let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)];
        router.route(&path, get(move || async move { (headers, text) }))
    })
}
