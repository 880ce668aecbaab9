//! The style sheet, script and icon, which are part of the program.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::LazyLock,
};

use axum::{
    extract::Path,
    http::header,
    response::{IntoResponse, Response},
};

use crate::failure::Failure;

const ASSETS: [(&str, &str, &str); 4] = [
    ("chart.css", "text/css", chart::STYLE),
    ("console.css", "text/css", include_str!("../assets/console.css")),
    ("console.js", "text/javascript", include_str!("../assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// An address that changes with the content, so that browsers may keep it for good.
pub fn url(name: &str) -> String {
    static VERSION: LazyLock<u64> = LazyLock::new(|| BuildHasherDefault::<DefaultHasher>::default().hash_one(ASSETS));
    format!("/static/{name}?{:x}", *VERSION)
}

pub async fn serve(Path(name): Path<String>) -> Result<Response, Failure> {
    let (_, kind, content) = ASSETS.into_iter().find(|asset| asset.0 == name).ok_or(Failure::not_found("file"))?;
    Ok(([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")], content)
        .into_response())
}
