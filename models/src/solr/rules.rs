//! A data node's settings, layer by layer.

use crate::discovery::gossip::GossipRules;
use crate::election::ElectionRules;
use crate::recovery::RecoveryRules;
use crate::replication::ReplicationRules;
use crate::storage::{Slot, StorageRules, Versioning};
use crate::zookeeper::ZooKeeperRules;
use riftsim_sim::{Problem, SiteId, Table, Topology};

pub struct Rules {
    /// Absent, ZooKeeper's live nodes say who is live.
    pub gossip: Option<GossipRules>,
    pub zookeeper: ZooKeeperRules,
    pub election: ElectionRules,
    pub replication: ReplicationRules,
    pub recovery: RecoveryRules,
    pub storage: StorageRules,
    /// The counter slot that this site's increments go to.
    pub slot: Slot,
}

impl Rules {
    /// `is_stamped` says that a link which merges by stamp touches the site.
    pub fn read(
        table: &Table,
        topology: &Topology,
        site: SiteId,
        is_stamped: bool,
    ) -> Result<Rules, Problem> {
        let discovery = table.section("discovery")?;
        let kind = discovery.require("kind")?;
        let gossip = match kind.choice("kind of discovery", &[("zookeeper", false), ("gossip", true)])? {
            true if discovery.get("downing").is_none() => {
                return Err(kind.problem("gossip discovery is only modelled in the preset `full`"));
            }
            true => Some(GossipRules::read(&discovery, topology, site)?),
            false => None,
        };
        let recovery = RecoveryRules::read(&table.section("recovery")?)?;
        let mut storage = StorageRules::read(&table.section("storage")?, recovery.num_records_to_keep)?;
        if is_stamped {
            // A tombstone carries the stamp that keeps an older write out.
            storage.tombstones = None;
        }
        Ok(Rules {
            gossip,
            zookeeper: ZooKeeperRules::read(&table.section("zookeeper")?)?,
            election: ElectionRules::read(&table.section("election")?)?,
            replication: ReplicationRules::read(&table.section("replication")?)?,
            recovery,
            storage,
            slot: if is_stamped { Slot::of(site) } else { Slot::SHARED },
        })
    }

    /// Whether each election takes a new epoch.
    pub fn counts_epochs(&self) -> bool {
        self.election.raise_term || self.replication.fencing || self.storage.versions == Versioning::Epoch
    }

    /// A setting on which the two differ, though nodes could not work together that way.
    pub fn site_wide_difference(&self, other: &Rules) -> Option<&'static str> {
        let differences = [
            ("discovery.kind", self.gossip.is_some() != other.gossip.is_some()),
            ("zookeeper.tick_time", self.zookeeper.tick_time != other.zookeeper.tick_time),
            ("storage.versions", self.storage.versions != other.storage.versions),
            ("storage.tombstones", self.storage.tombstones.is_some() != other.storage.tombstones.is_some()),
        ];
        differences.into_iter().find(|difference| difference.1).map(|difference| difference.0)
    }
}
