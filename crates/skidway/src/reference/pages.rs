//! The repository's Markdown files, and what the checks need of each.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::in_repository;

/// Any others are a developer's own, or a tool's.
const FOLDERS: [&str; 7] = [".", "benchmarks", "crates/client", "deploy", "docs", "examples", "tests"];

#[derive(Default)]
pub struct Page {
    /// From the repository's root.
    pub path: PathBuf,
    pub text: String,
    /// Where its links and images lead.
    pub links: Vec<String>,
    pub headings: Vec<String>,
    /// The code within sentences and tables.
    pub spans: Vec<String>,
    /// Each block of code, after its language. An indented one has none.
    pub blocks: Vec<(String, String)>,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let files = FOLDERS.into_iter().flat_map(|folder| {
            let entries = fs::read_dir(in_repository(folder)).unwrap();
            entries.map(move |entry| Path::new(folder).join(entry.unwrap().file_name()))
        });
        files.filter(|path| path.extension().is_some_and(|it| it == "md")).map(Self::read).collect()
    }

    pub fn read(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().to_owned(), ..Self::parse(&fs::read_to_string(in_repository(path)).unwrap()) }
    }

    pub fn parse(text: &str) -> Self {
        let mut page = Self { text: text.to_owned(), ..Self::default() };
        let (mut language, mut words) = (String::new(), String::new());
        for event in Parser::new_ext(text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Html(html) | Event::InlineHtml(html) => {
                    let values = ["href=\"", "src=\"", "srcset=\""].into_iter().flat_map(|it| html.split(it).skip(1));
                    page.links.extend(values.filter_map(|rest| rest.split('"').next()).map(str::to_owned));
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(name))) => {
                    language = name.to_string();
                    words.clear();
                }
                Event::Start(Tag::Heading { .. } | Tag::CodeBlock(_)) => words.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(words.clone()),
                Event::End(TagEnd::CodeBlock) => page.blocks.push((std::mem::take(&mut language), words.clone())),
                Event::Text(text) => words.push_str(&text),
                Event::Code(code) => {
                    words.push_str(&code);
                    page.spans.push(code.to_string());
                }
                _ => {}
            }
        }
        page
    }

    /// The cells of each row of its tables.
    pub fn rows(&self) -> impl Iterator<Item = Vec<&str>> {
        let rows = self.text.lines().filter(|line| line.starts_with('|'));
        rows.map(|row| row.trim_matches('|').split('|').map(str::trim).collect())
    }

    pub fn fault(&self, problem: impl std::fmt::Display) -> String {
        format!("{}: {problem}", self.path.display())
    }
}
