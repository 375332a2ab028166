//! The znodes.

use super::protocol::{Error, Folder, Name, Path, Receipt, SessionId, Watch, Write, Znode};
use std::collections::BTreeMap;

#[derive(Clone, Default)]
struct Parent {
    znode: Znode,
    children: BTreeMap<Name, Znode>,
    /// Every child ever created uses up a sequence number, whether or not it is sequential.
    last_sequence: u32,
}

#[derive(Clone, Default)]
pub(super) struct Tree(BTreeMap<Folder, Parent>);

impl Tree {
    pub fn get(&self, path: Path) -> Option<Znode> {
        match path {
            Path::Folder(folder) => {
                Some(self.0.get(&folder).map(|parent| parent.znode.clone()).unwrap_or_default())
            }
            Path::Child(folder, name) => self.0.get(&folder)?.children.get(&name).cloned(),
        }
    }

    pub fn list(&self, folder: Folder) -> Vec<Name> {
        self.0.get(&folder).iter().flat_map(|parent| parent.children.keys().copied()).collect()
    }

    /// The writes that remove a session's ephemeral znodes.
    pub fn cleanup(&self, session: SessionId) -> Vec<Write> {
        let children = self
            .0
            .iter()
            .flat_map(|(&folder, parent)| parent.children.iter().map(move |child| (folder, child)));
        children
            .filter(|(_, (_, znode))| znode.owner == Some(session))
            .map(|(folder, (&name, _))| Write::Delete(folder, name))
            .collect()
    }

    /// Applies all the writes or none, and adds the watches that they trip to `tripped`.
    pub fn apply(
        &mut self,
        writes: Vec<Write>,
        session: SessionId,
        tripped: &mut Vec<Watch>,
    ) -> Result<Receipt, Error> {
        let mut drafts = BTreeMap::new();
        let mut receipt = Receipt::default();
        let mut watches = Vec::new();
        for write in writes {
            let (Write::Create { folder, .. }
            | Write::Delete(folder, _)
            | Write::Set(folder, ..)
            | Write::CheckExists(folder, _)
            | Write::CheckVersion(folder, _)) = write;
            let parent: &mut Parent =
                drafts.entry(folder).or_insert_with(|| self.0.get(&folder).cloned().unwrap_or_default());
            match write {
                Write::Create { mut name, data, is_ephemeral, is_sequential, .. } => {
                    parent.last_sequence += 1;
                    if is_sequential {
                        name.sequence = parent.last_sequence;
                    }
                    let znode = Znode { data, owner: is_ephemeral.then_some(session), ..Znode::default() };
                    if parent.children.insert(name, znode).is_some() {
                        return Err(Error::NodeExists);
                    }
                    receipt.created = Some(name);
                    watches.extend([Watch::Znode(Path::Child(folder, name)), Watch::Children(folder)]);
                }
                Write::Delete(_, name) => {
                    parent.children.remove(&name).ok_or(Error::NoNode)?;
                    watches.extend([Watch::Znode(Path::Child(folder, name)), Watch::Children(folder)]);
                }
                Write::Set(_, data, expected) => {
                    if expected.is_some_and(|expected| expected != parent.znode.version) {
                        return Err(Error::BadVersion);
                    }
                    parent.znode = Znode { data, version: parent.znode.version.next(), owner: None };
                    receipt.version = Some(parent.znode.version);
                    watches.push(Watch::Znode(Path::Folder(folder)));
                }
                Write::CheckVersion(_, expected) if expected != parent.znode.version => {
                    return Err(Error::BadVersion);
                }
                Write::CheckVersion(..) => {}
                Write::CheckExists(_, name) => drop(parent.children.get(&name).ok_or(Error::NoNode)?),
            }
        }
        self.0.extend(drafts);
        tripped.append(&mut watches);
        Ok(receipt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::zookeeper::{Data, ZnodeVersion};

    const FOLDER: Folder = Folder::OverseerElection;

    fn create(is_sequential: bool) -> Write {
        Write::Create {
            folder: FOLDER,
            name: Name::default(),
            data: Data::Empty,
            is_ephemeral: true,
            is_sequential,
        }
    }

    #[test]
    fn a_multi_that_fails_changes_nothing_and_trips_no_watch() {
        let (mut tree, mut tripped) = (Tree::default(), Vec::new());
        let stale = Write::Set(FOLDER, Data::Empty, Some(ZnodeVersion(7)));

        assert_eq!(tree.apply(vec![create(true), stale], SessionId(1), &mut tripped), Err(Error::BadVersion));
        assert_eq!(
            tree.apply(vec![create(false), create(false)], SessionId(1), &mut tripped),
            Err(Error::NodeExists)
        );

        assert_eq!((tree.list(FOLDER), tripped), (vec![], vec![]));
    }

    #[test]
    fn ephemerals_queue_in_order_and_go_with_their_session() {
        let (mut tree, mut tripped) = (Tree::default(), Vec::new());
        let [first, second] = [1, 2]
            .map(|id| tree.apply(vec![create(true)], SessionId(id), &mut tripped).unwrap().created.unwrap());
        assert_eq!(tree.list(FOLDER), [first, second]);

        tripped.clear();
        tree.apply(tree.cleanup(SessionId(1)), SessionId(1), &mut tripped).unwrap();

        assert_eq!(tree.list(FOLDER), [second]);
        assert_eq!(tripped, [Watch::Znode(Path::Child(FOLDER, first)), Watch::Children(FOLDER)]);
    }
}
