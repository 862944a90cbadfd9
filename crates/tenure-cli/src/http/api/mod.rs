//! The routes under `/api/v1`, and the document that describes them.

mod cron;
mod events;
mod leases;
mod members;
mod nodes;
mod queues;
mod schemas;
mod store;

use std::time::Duration;

use axum::body::Bytes;
use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Router};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, Ref, ResponseBuilder};
use utoipa::{OpenApi, openapi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::component::App;
use super::gate::is_public;
use super::probes::Probes;
use super::refusal::Refusal;

#[derive(OpenApi)]
#[openapi(components(schemas(Refusal)))]
struct Base;

#[derive(Clone)]
struct Document(Bytes);

/// A route is added together with its description, so neither can lack the other.
pub fn routes(app: App, probes: Probes) -> Router {
    let api = OpenApiRouter::new()
        .merge(nodes::routes())
        .merge(cron::routes())
        .merge(events::routes())
        .merge(leases::routes())
        .merge(members::routes())
        .merge(queues::routes())
        .merge(store::routes())
        .routes(routes!(description));
    let (router, mut document) = OpenApiRouter::with_openapi(Base::openapi())
        .nest("/api/v1", api.with_state(app))
        .merge(probes.routes())
        .split_for_parts();
    complete(&mut document);
    let document = document.to_json().expect("the document is plain data");
    router.layer(Extension(Document(document.into())))
}

/// Adds what the gate does to every route.
fn complete(document: &mut openapi::OpenApi) {
    document.info = Info::new("Tenure", env!("CARGO_PKG_VERSION"));
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let refusal = ResponseBuilder::new()
        .description("A refusal")
        .content("application/json", Content::new(Some(Ref::from_schema_name("Refusal"))))
        .build();
    let token = SecurityRequirement::new("token", [""; 0]);
    for (path, item) in &mut document.paths.paths {
        let operations = [&mut item.get, &mut item.post, &mut item.delete, &mut item.options];
        for operation in operations.into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), refusal.clone().into());
            operation.security = (!is_public(path)).then(|| vec![token.clone()]);
        }
    }
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", tag = "about",
    responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
async fn description(Extension(Document(json)): Extension<Document>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], json)
}

fn millis_or(given: Option<u64>, usual: Duration) -> Duration {
    given.map_or(usual, Duration::from_millis)
}
