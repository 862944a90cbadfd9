//! Links and their anchors.

use std::collections::HashSet;
use std::path::PathBuf;

use super::page::Page;
use super::root;

/// Those within the repository, as a path and an anchor, which may be empty.
fn links(page: &Page) -> Vec<(PathBuf, &str)> {
    let own = root().join(&page.name);
    let targets = page.prose.iter().flat_map(|line| line.split("](").skip(1));
    let targets = targets.filter_map(|rest| Some(rest.split_once(')')?.0));
    let targets = targets.filter(|target| !target.contains("://"));
    let resolved = targets.map(|target| {
        let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
        let path = if file.is_empty() { own.clone() } else { own.with_file_name(file) };
        (path.canonicalize().unwrap_or(path), anchor)
    });
    resolved.collect()
}

/// As GitHub makes them from headings.
fn anchors(page: &Page) -> impl Iterator<Item = String> {
    page.prose.iter().filter(|line| line.starts_with('#')).map(|line| {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    })
}

#[test]
fn every_link_leads_somewhere() {
    let pages = Page::all();
    let has = |path: &PathBuf, anchor: &str| {
        let page = pages.iter().find(|page| root().join(&page.name) == *path);
        page.is_some_and(|page| anchors(page).any(|it| it == anchor))
    };
    let mut broken = Vec::new();
    for page in &pages {
        for (path, anchor) in links(page) {
            if !(if anchor.is_empty() { path.exists() } else { has(&path, anchor) }) {
                broken.push(format!("{}: {}#{anchor}", page.name, path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_is_at_most_two_links_from_the_readme() {
    let pages = Page::all();
    let mut reached = HashSet::from([root().join("README.md")]);
    let is_in = |set: &HashSet<PathBuf>, page: &Page| set.contains(&root().join(&page.name));
    for _ in 0..2 {
        let from: Vec<_> = pages.iter().filter(|page| is_in(&reached, page)).collect();
        reached.extend(from.into_iter().flat_map(links).map(|(path, _)| path));
    }
    let lost: Vec<_> = pages.iter().filter(|it| !is_in(&reached, it)).map(|it| &it.name).collect();
    assert!(lost.is_empty(), "{lost:#?}");
}
