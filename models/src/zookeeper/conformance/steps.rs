//! Seeded random steps. Folders and names are few, so that clients keep running into each other.

use crate::solr::StateChange;
use crate::zookeeper::protocol::Request;
use crate::zookeeper::tree::Tree;
use crate::zookeeper::{Data, Folder, Name, Path, Write, ZnodeVersion};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use riftsim_sim::{NodeId, ShardId};

pub const CLIENTS: usize = 3;
pub const FOLDERS: [Folder; 2] = [Folder::LiveNodes, Folder::OverseerElection];

#[derive(Debug)]
pub enum Step {
    Request(Request),
    Close,
    Expire,
}

pub struct Steps(ChaCha8Rng);

impl Steps {
    pub fn new(seed: u64) -> Steps {
        Steps(ChaCha8Rng::seed_from_u64(seed))
    }

    /// Which client does what. It looks at `tree` to aim at znodes and versions that exist.
    pub fn next(&mut self, tree: &Tree) -> (usize, Step) {
        let (folder, watch) = (self.folder(), self.below(4) > 0);
        let step = match self.below(200) {
            0 => Step::Expire,
            1..6 => Step::Close,
            6..26 => Step::Request(Request::Get { path: Path::Folder(folder), watch }),
            26..76 => {
                Step::Request(Request::Get { path: Path::Child(folder, self.name(folder, tree)), watch })
            }
            76..106 => Step::Request(Request::List { folder, watch }),
            106..160 => Step::Request(Request::Multi(vec![self.write(tree)])),
            _ => Step::Request(Request::Multi((0..2 + self.below(3)).map(|_| self.write(tree)).collect())),
        };
        (self.below(CLIENTS), step)
    }

    fn write(&mut self, tree: &Tree) -> Write {
        let folder = self.folder();
        match self.below(12) {
            0..5 => Write::Create {
                folder,
                name: self.any_name(),
                data: self.data(),
                is_ephemeral: self.below(3) > 0,
                is_sequential: self.below(2) > 0,
            },
            5..7 => Write::Delete(folder, self.name(folder, tree)),
            7 => Write::Set(folder, self.data(), None),
            8..10 => Write::Set(folder, self.data(), Some(self.version(folder, tree))),
            10 => Write::CheckExists(folder, self.name(folder, tree)),
            _ => Write::CheckVersion(folder, self.version(folder, tree)),
        }
    }

    fn folder(&mut self) -> Folder {
        FOLDERS[self.below(FOLDERS.len())]
    }

    fn name(&mut self, folder: Folder, tree: &Tree) -> Name {
        let names = tree.list(folder);
        if names.is_empty() || self.below(3) == 0 { self.any_name() } else { names[self.below(names.len())] }
    }

    /// Some have a number, to meet the names that the server gives out.
    fn any_name(&mut self) -> Name {
        let sequence = if self.below(4) == 0 { self.below(8) as u32 } else { 0 };
        Name { sequence, node: NodeId::new(self.below(3)), ..Name::default() }
    }

    /// Mostly the current version. The next one is right after an earlier set in the same multi.
    fn version(&mut self, folder: Folder, tree: &Tree) -> ZnodeVersion {
        let current = tree.get(Path::Folder(folder)).expect("folders exist").version;
        match self.below(6) {
            0 => ZnodeVersion(current.0.saturating_sub(1)),
            1 => current.next(),
            _ => current,
        }
    }

    /// Any data will do, if one write's can be told from another's. Rewriting the same data counts too.
    fn data(&mut self) -> Data {
        match self.below(4) {
            0 => Data::Empty,
            _ => Data::StateChange(ShardId::new(self.below(1000)), StateChange::Leader(None)),
        }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }
}
