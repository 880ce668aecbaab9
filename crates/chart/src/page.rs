//! A report: one HTML file that needs nothing else, and prints well.

use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

pub struct Page {
    title: String,
    subtitle: String,
    body: String,
    footer: String,
}

impl Page {
    pub fn new(title: &str, subtitle: &str) -> Self {
        Self { title: title.to_owned(), subtitle: subtitle.to_owned(), body: String::new(), footer: String::new() }
    }

    /// Something that the reader must not miss, such as that the data is simulated.
    pub fn notice(self, text: &str) -> Self {
        self.block(html! { p.notice { (text) } })
    }

    pub fn heading(self, text: &str) -> Self {
        self.block(html! { h2 { (text) } })
    }

    pub fn text(self, text: &str) -> Self {
        self.block(html! { p { (text) } })
    }

    /// A chart, a [`table`], some [`figures`] or any other markup.
    pub fn block(mut self, content: impl Render) -> Self {
        content.render_to(&mut self.body);
        self
    }

    pub fn side_by_side(self, left: impl Render, right: impl Render) -> Self {
        self.block(html! { div.pair { div { (left) } div { (right) } } })
    }

    pub fn footer(self, text: &str) -> Self {
        Self { footer: text.to_owned(), ..self }
    }

    pub fn into_string(self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (self.title) }
                    style { (PreEscaped(crate::STYLE)) (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    header { span.brand { "vocfleet" } h1 { (self.title) } p { (self.subtitle) } }
                    main { (PreEscaped(self.body)) }
                    footer { (self.footer) }
                }
            }
        };
        page.into_string()
    }
}

/// Headline figures, each under its label.
pub fn figures(figures: impl IntoIterator<Item = (impl Render, impl Render)>) -> Markup {
    html! { dl.figures { @for (label, value) in figures { div { dt { (label) } dd { (value) } } } } }
}

/// A table of text. Columns of figures are set flush right.
pub fn table(headers: &[&str], rows: impl IntoIterator<Item = impl AsRef<[String]>>) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    let is_figure = |cell: &String| cell.chars().all(|c| c.is_ascii_digit() || " .,%+-−–±e".contains(c));
    let holds_figures = |column: usize| rows.iter().filter_map(|row| row.as_ref().get(column)).all(is_figure);
    let flush: Vec<bool> = (0..headers.len()).map(|column| column > 0 && holds_figures(column)).collect();
    html! {
        div.scroll { table {
            thead { tr { @for (header, &right) in headers.iter().zip(&flush) { th.right[right] { (header) } } } }
            tbody { @for row in &rows { tr { @for (cell, &right) in row.as_ref().iter().zip(&flush) { td.right[right] { (cell) } } } } }
        } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_escapes_its_text_and_fetches_nothing() {
        let rows = [["<script>".to_owned(), "1.5".to_owned()]];
        let page =
            Page::new("<script>", "<script>").text("<script>").block(table(&["Site", "Mean"], rows)).into_string();
        assert!(!page.contains("<script") && !page.contains("http"));
        assert!(page.contains("<td class=\"right\">1.5</td>"));
    }
}
