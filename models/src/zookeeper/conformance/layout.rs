//! How the model's typed paths and data are spelt on the real server.

use crate::zookeeper::{Data, Folder, Name, Path};

/// Each sequence has a root of its own, so that it starts from an empty tree.
pub struct Layout {
    pub root: String,
}

impl Layout {
    pub fn folder(&self, folder: Folder) -> String {
        format!("{}/{folder:?}", self.root)
    }

    pub fn child(&self, folder: Folder, name: Name) -> String {
        format!("{}/{}", self.folder(folder), child_name(name))
    }

    pub fn path(&self, path: Path) -> String {
        match path {
            Path::Folder(folder) => self.folder(folder),
            Path::Child(folder, name) => self.child(folder, name),
        }
    }
}

/// The model keeps 0 for "no number", so it counts from 1 where the server counts from 0.
/// Clients only compare the numbers with each other.
pub fn child_name(name: Name) -> String {
    let suffix = name.sequence.checked_sub(1).map(|number| format!("{number:010}")).unwrap_or_default();
    format!("{}.{}-{suffix}", name.node.index(), name.session.0)
}

/// The server lists children in no order, and its clients sort them by sequence number.
pub fn sort_children(names: &mut [String]) {
    names.sort_by_key(|name| (name.split_once('-').map(|(_, suffix)| suffix.to_owned()), name.clone()));
}

pub fn contents(data: &Data) -> String {
    format!("{data:?}")
}
