//! The table of packet handlers, and the counter selection that the handlers share with the sampler.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::model::Selection;
use crate::wire::armnn::{Header, Version};

/// Handlers by family, id and version. Without the family, 0/0, 1/0 and 3/0 would collide.
pub struct Registry<H> {
    handlers: FxHashMap<(Header, Version), H>,
}

impl<H> Registry<H> {
    /// The handler for exactly this version of the packet.
    pub fn get(&self, header: Header, version: Version) -> Option<&H> {
        self.handlers.get(&(header, version))
    }
}

impl<H> FromIterator<(Header, Version, H)> for Registry<H> {
    fn from_iter<I: IntoIterator<Item = (Header, Version, H)>>(entries: I) -> Self {
        Self {
            handlers: entries
                .into_iter()
                .map(|(header, version, handler)| ((header, version), handler))
                .collect(),
        }
    }
}

/// The current selection. Any thread that reads it gets a period and ids that were set together.
#[derive(Clone, Debug, Default)]
pub struct SelectionHolder(Arc<Mutex<Arc<Selection>>>);

impl SelectionHolder {
    /// A snapshot, which later changes leave as it is.
    pub fn get(&self) -> Arc<Selection> {
        Arc::clone(&self.0.lock())
    }

    /// Replaces the period and the ids together, for every clone of this holder.
    pub fn set(&self, selection: Selection) {
        *self.0.lock() = Arc::new(selection);
    }
}
