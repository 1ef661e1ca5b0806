//! The lists that a tender keeps in memory: the manifest, the page in which the log starts, and the last page. With
//! these it can apply retention while the store is down.

use std::collections::BTreeMap;
use std::sync::Arc;

use skidway_model::metadata::RemoteLog;
use skidway_model::{Offset, Result};

use crate::read::manifest_of;
use crate::{Manifest, Name, Page, Source};

#[derive(Default)]
pub(super) struct Index {
    /// With its name.
    manifest: Option<(String, Arc<Manifest>)>,
    pages: BTreeMap<Name, Arc<Page>>,
}

impl Index {
    pub fn manifest(&self, log: &RemoteLog) -> Option<&Arc<Manifest>> {
        self.manifest.as_ref().filter(|(name, _)| *name == log.manifest).map(|(_, manifest)| manifest)
    }

    pub fn page(&self, name: Name) -> Option<&Arc<Page>> {
        self.pages.get(&name)
    }

    /// The page in which the log starts.
    pub fn front(&self, log: &RemoteLog) -> Option<&Arc<Page>> {
        self.page(self.manifest(log)?.pages_from(log.span.base_offset).first()?.name)
    }

    pub async fn load_manifest(&mut self, source: &impl Source, log: &RemoteLog) -> Result<Arc<Manifest>> {
        if let Some(manifest) = self.manifest(log) {
            return Ok(Arc::clone(manifest));
        }
        let manifest = manifest_of(source, log).await?;
        self.manifest = Some((log.manifest.clone(), Arc::clone(&manifest)));
        Ok(manifest)
    }

    /// The page that holds an offset of the log.
    pub async fn load_page(&mut self, source: &impl Source, log: &RemoteLog, at: Offset) -> Result<(Name, Arc<Page>)> {
        let manifest = self.load_manifest(source, log).await?;
        let name = manifest.pages_from(at).first().ok_or_else(|| super::revise::unlisted(log, at))?.name;
        if let Some(page) = self.page(name) {
            return Ok((name, Arc::clone(page)));
        }
        let page = source.page(name).await?;
        self.pages.insert(name, Arc::clone(&page));
        self.forget_unused(log);
        Ok((name, page))
    }

    pub async fn load_front(&mut self, source: &impl Source, log: &RemoteLog) -> Result<()> {
        self.load_page(source, log, log.span.base_offset).await.map(drop)
    }

    /// Takes in lists that are about to be proposed.
    pub fn replace(&mut self, name: Name, manifest: Manifest, pages: Vec<(Name, Arc<Page>)>) {
        self.manifest = Some((name.to_string(), Arc::new(manifest)));
        self.pages.extend(pages);
    }

    pub fn forget_unused(&mut self, log: &RemoteLog) {
        self.manifest.take_if(|(name, _)| *name != log.manifest);
        let live = self.manifest.as_ref().map_or(&[][..], |(_, manifest)| manifest.pages_from(log.span.base_offset));
        self.pages.retain(|name, _| live.first().into_iter().chain(live.last()).any(|page| page.name == *name));
    }
}
