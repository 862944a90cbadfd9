//! Searching rows, and cutting them into pages.

use serde::{Deserialize, Serialize};

const PAGE_ROWS: usize = 25;

/// Which rows a page asks for.
#[derive(Deserialize)]
pub struct Wanted {
    #[serde(default)]
    pub search: String,
    /// From 1. Past the end, it is the last.
    page: Option<usize>,
}

/// The thing that a page is about.
#[derive(Deserialize)]
pub struct Named<T> {
    pub name: T,
}

#[derive(Serialize)]
pub struct Page<T> {
    pub rows: Vec<T>,
    /// How many there are, and how many of those match the search.
    total: usize,
    matching: usize,
    /// The place of the first row among those that match, from 0.
    offset: usize,
    page: usize,
    pages: usize,
}

impl Wanted {
    /// A row matches if its `text` has every word of the search, in any case.
    pub fn page<T>(
        &self,
        rows: impl IntoIterator<Item = T>,
        text: impl Fn(&T) -> String,
    ) -> Page<T> {
        let mut rows = Vec::from_iter(rows);
        let total = rows.len();
        let words: Vec<_> = self.search.split_whitespace().map(str::to_lowercase).collect();
        if !words.is_empty() {
            rows.retain(|row| {
                let text = text(row).to_lowercase();
                words.iter().all(|word| text.contains(word))
            });
        }
        let (matching, pages) = (rows.len(), rows.len().div_ceil(PAGE_ROWS).max(1));
        let page = self.page.unwrap_or(1).clamp(1, pages);
        let offset = (page - 1) * PAGE_ROWS;
        let rows = rows.into_iter().skip(offset).take(PAGE_ROWS).collect();
        Page { rows, total, matching, offset, page, pages }
    }
}

impl<T> Page<T> {
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        let Self { rows, total, matching, offset, page, pages } = self;
        Page { rows: rows.into_iter().map(convert).collect(), total, matching, offset, page, pages }
    }
}
