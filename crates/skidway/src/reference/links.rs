//! Every relative link leads to a file, and every anchor to a heading.

use super::pages::Page;
use super::{assert_none, in_repository};

/// As GitHub makes them. A repeated heading gets a number.
fn anchors(page: &Page) -> Vec<String> {
    let slug = |heading: &String| -> String {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_'));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let slugs: Vec<_> = page.headings.iter().map(slug).collect();
    let numbered = |(index, slug): (usize, &String)| match slugs[..index].iter().filter(|it| *it == slug).count() {
        0 => slug.clone(),
        earlier => format!("{slug}-{earlier}"),
    };
    slugs.iter().enumerate().map(numbered).collect()
}

fn resolves(page: &Page, link: &str) -> bool {
    if link.contains("://") {
        return true;
    }
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let has_anchor = |page: &Page| anchors(page).iter().any(|it| it == anchor);
    if file.is_empty() {
        return has_anchor(page);
    }
    let target = page.path.with_file_name(file);
    in_repository(&target).exists() && (anchor.is_empty() || has_anchor(&Page::read(target)))
}

fn broken_links(page: &Page) -> Vec<String> {
    let broken = page.links.iter().filter(|link| !resolves(page, link));
    broken.map(|link| page.fault(format_args!("{link} leads nowhere"))).collect()
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    assert_none(&Page::all().iter().flat_map(broken_links).collect::<Vec<_>>());
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let good = "# A `b.c`\n# A `b.c`\n[](#a-bc) [](#a-bc-1) [](../LICENSE) [](../README.md#skidway) `[](code)`";
    let bad = "[](#a-bc-2) ![](none.png) [](../README.md#none) <img src=\"none.svg\">";
    let page = Page { path: "docs/page.md".into(), ..Page::parse(&format!("{good} {bad}")) };
    assert_eq!((page.links.len(), broken_links(&page).len()), (8, 4));
}
