//! Signing in with a token, which a cookie then carries to the API with every call.

use api::{Connection, v1};
use axum::{
    Form,
    extract::{FromRequestParts, OriginalUri, Query, State},
    http::{HeaderMap, Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;
use tonic::{Code, Status};

use crate::{Console, client::Api, failure::Failure, guard, view};

const COOKIE: &str = "vocfleet_session";

/// Whoever is signed in. The API decides what they may do; their role here only hides what it would refuse.
pub struct User {
    pub api: Api,
    pub token: v1::Token,
}

impl User {
    async fn with_secret(connection: &Connection, secret: &str) -> Result<Self, Status> {
        let api = Api(connection.with_token(secret).map_err(|cause| Status::unauthenticated(cause.to_string()))?);
        let token = api.access().get_caller(v1::GetCallerRequest {}).await?.into_inner().token.unwrap_or_default();
        Ok(Self { api, token })
    }

    pub fn is_admin(&self) -> bool {
        self.token.role() == v1::Role::Admin
    }

    /// Whether the token covers a whole group or, for none, the whole fleet.
    pub fn covers(&self, group: Option<&str>) -> bool {
        let Some(v1::Scope { group_ids, site_ids }) = &self.token.scope else { return true };
        (group_ids.is_empty() && site_ids.is_empty()) || group_ids.iter().any(|own| Some(own.as_str()) == group)
    }

    pub fn operates(&self) -> bool {
        self.is_admin() || self.token.role() == v1::Role::Operator
    }
}

impl FromRequestParts<Console> for User {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, console: &Console) -> Result<Self, Response> {
        // Within a site's pages, the request's own URI has lost its beginning.
        let uri = request.extensions.get::<OriginalUri>().map_or(&request.uri, |original| &original.0);
        let wanted = uri.path_and_query().filter(|_| request.method == Method::GET);
        let to_sign_in = || {
            let next = wanted.map_or("/", |wanted| wanted.as_str());
            Redirect::to(&view::link("/sign-in", &[("next", next)])).into_response()
        };
        let secret = secret(&request.headers).ok_or_else(to_sign_in)?;
        Self::with_secret(&console.api, secret).await.map_err(|status| match status.code() {
            Code::Unauthenticated => to_sign_in(),
            _ => Failure::from(status).into_response(),
        })
    }
}

fn secret(headers: &HeaderMap) -> Option<&str> {
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    cookies.flat_map(|line| line.split(';')).find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SignIn {
    token: String,
    next: String,
}

/// In the demo, a link with a token signs in whoever opens it, unless another site sent them.
pub async fn page(
    console: State<Console>,
    headers: HeaderMap,
    Query(link): Query<SignIn>,
) -> Result<Response, Failure> {
    if !console.sign_in_by_link || link.token.is_empty() || guard::is_from_another_site(&headers) {
        return Ok(form(&link.next, "").into_response());
    }
    sign_in(console, Form(link)).await
}

pub async fn sign_in(State(console): State<Console>, Form(sent): Form<SignIn>) -> Result<Response, Failure> {
    let secret = sent.token.trim();
    match User::with_secret(&console.api, secret).await {
        Ok(_) => Ok(with_cookie(&console, secret, "", own_path(&sent.next))),
        Err(status) if status.code() == Code::Unauthenticated => {
            let refusal = "That token is not valid. It may have expired or been revoked.";
            Ok((StatusCode::UNAUTHORIZED, form(&sent.next, refusal)).into_response())
        }
        Err(status) => Err(status.into()),
    }
}

pub async fn sign_out(State(console): State<Console>) -> Response {
    with_cookie(&console, "", "; Max-Age=0", "/sign-in")
}

fn with_cookie(console: &Console, secret: &str, lifetime: &str, next: &str) -> Response {
    let secure = if console.secure_cookie { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={secret}; Path=/; HttpOnly; SameSite=Lax{secure}{lifetime}");
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

/// `path` if it stays on this console, and else the fleet page.
pub fn own_path(path: &str) -> &str {
    let plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if plain && path.starts_with('/') && !path.starts_with("//") { path } else { "/" }
}

fn form(next: &str, refusal: &str) -> Markup {
    let content = html! {
        h1 { "Sign in" }
        form.stack method="post" action="/sign-in" {
            input type="hidden" name="next" value=(next);
            label { "Access token" input type="password" name="token" required autofocus autocomplete="current-password"; }
            @if !refusal.is_empty() { p.banner.critical role="alert" { (refusal) } }
            button.primary { "Sign in" }
        }
        p.soft { "Your administrator issues tokens. The first one is in the file " code { "admin.token" } " in the data directory." }
    };
    view::bare_page("Sign in", content)
}

#[cfg(test)]
mod tests {
    use super::own_path;

    #[test]
    fn signing_in_never_leads_off_the_console() {
        assert_eq!(own_path("/sites/a?span=60"), "/sites/a?span=60");
        for path in ["", "//other.example", "/\\other.example", "https://other.example", "/\t/other.example"] {
            assert_eq!(own_path(path), "/");
        }
    }
}
