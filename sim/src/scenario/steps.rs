//! `[[steps]]`.

use super::names::{RESERVED, Scope, read_key_numbers, read_moment, read_own_site, site_missing};
use super::{collections, conditions, read_tables};
use crate::collection::CollectionId;
use crate::input::{Field, Problem, Table};
use crate::model::{ActionEffect, ActionSpec, Model};
use crate::operation::{Key, KeySpace, Verb};
use crate::script::{
    Action, ClientStep, Disruption, Expectation, FaultKind, Group, KeyList, Shape, Step, Target, Timing,
};
use crate::time::Span;
use crate::topology::{ShardId, SiteId, Topology};
use crate::world::{CutMode, Halt};
use std::collections::BTreeSet;

pub(super) const STEPS_MAX: usize = 10_000;

#[derive(Clone, Copy)]
enum Kind {
    Fault(FaultKind),
    Heal,
    Start,
    Resume,
    RollingRestart,
    Operate(Verb),
    Act(ActionSpec),
    Expect,
    Wait,
}

const OTHER_KINDS: [(&str, Kind); 11] = [
    ("heal", Kind::Heal),
    ("start", Kind::Start),
    ("resume", Kind::Resume),
    ("rolling-restart", Kind::RollingRestart),
    ("write", Kind::Operate(Verb::Write)),
    ("delete", Kind::Operate(Verb::Delete)),
    ("increment", Kind::Operate(Verb::Increment)),
    ("read", Kind::Operate(Verb::Read)),
    ("commit", Kind::Operate(Verb::Commit)),
    ("expect", Kind::Expect),
    ("wait", Kind::Wait),
];

/// What earlier steps have established.
#[derive(Default)]
struct Earlier {
    aliases: Vec<String>,
    has_it: bool,
    written: BTreeSet<(CollectionId, u32)>,
    incremented: BTreeSet<(CollectionId, u32)>,
}

pub(super) fn read<M: Model>(root: &Table, topology: &Topology, model: &mut M) -> Result<Vec<Step>, Problem> {
    let mut earlier = Earlier::default();
    let tables = read_tables(root, "steps", STEPS_MAX)?;
    tables
        .iter()
        .zip(1..)
        .map(|(table, number)| read_step(table, number, topology, model, &mut earlier))
        .collect()
}

/// When the steps and their faults end, if each waits for as long as it says and takes no time.
pub(super) fn stated_length(root: &Table) -> Result<Span, Problem> {
    let (mut now, mut end) = (Span::ZERO, Span::ZERO);
    for table in read_tables(root, "steps", STEPS_MAX)? {
        let most = |key| {
            table.peek(key).and_then(|span| span.duration_range().ok()).map_or(Span::ZERO, |span| span.max)
        };
        now = now.max(most("at")) + most("after");
        end = end.max(now + most("for"));
    }
    Ok(end)
}

fn read_step<M: Model>(
    table: &Table,
    number: usize,
    topology: &Topology,
    model: &mut M,
    earlier: &mut Earlier,
) -> Result<Step, Problem> {
    let faults = FaultKind::NAMED.map(|(name, kind)| (name, Kind::Fault(kind)));
    let kinds: Vec<_> = faults
        .into_iter()
        .chain(OTHER_KINDS)
        .chain(M::ACTIONS.iter().map(|&action| (action.name, Kind::Act(action))))
        .map(|(name, kind)| (name, (name, kind)))
        .collect();
    let (name, kind) = table.require("do")?.choice("step", &kinds)?;
    let (at, on) = (table.read("at", Field::duration)?, table.read("on", read_moment::<M>)?);
    let after = table.read("after", Field::duration)?.unwrap_or_default();
    earlier.has_it |= on.is_some();

    let scope = Scope {
        topology,
        site: read_own_site(table, topology)?,
        aliases: &earlier.aliases,
        has_it: earlier.has_it,
    };
    let reader = StepReader { table, scope, earlier };
    let (action, groups) = match kind {
        Kind::Fault(kind) => reader.fault(kind)?,
        Kind::Heal => (Action::Heal { one_way: reader.one_way()? }, reader.between()?.unwrap_or_default()),
        Kind::Start => (Action::Start, reader.node()?),
        Kind::Resume => (Action::Resume, reader.node()?),
        Kind::RollingRestart => reader.rolling_restart()?,
        Kind::Operate(verb) => reader.client_step(verb, None, model)?,

        Kind::Act(action) => {
            let verb = match action.effect {
                ActionEffect::UpdatesMetadata => Verb::UpdateMetadata,
                ActionEffect::DropsCollection => Verb::DropCollection,
                _ => Verb::Act,
            };
            reader.client_step(verb, Some(action), model)?
        }
        Kind::Expect => reader.expectation::<M>()?,
        Kind::Wait => {
            (Action::Wait, table.read("node", |node| reader.scope.group(node))?.into_iter().collect())
        }
    };
    let shard = table.read("shard", |shard| reader.shard(shard, &groups))?;
    let alias = table.read("as", |alias| reader.alias(alias, &groups))?;
    table.refuse_unknown()?;

    if let Action::Operate(ClientStep { verb, keys, .. }) = &action {
        match verb {
            Verb::Write | Verb::Delete => {
                earlier.written.extend(keys.iter().map(|key| (key.collection(), key.number())))
            }
            Verb::Increment => {
                earlier.incremented.extend(keys.iter().map(|key| (key.collection(), key.number())))
            }
            _ => {}
        }
    }
    let alias = alias.map(|alias| {
        earlier.aliases.iter().position(|known| known.eq_ignore_ascii_case(&alias)).unwrap_or_else(|| {
            earlier.aliases.push(alias);
            earlier.aliases.len() - 1
        })
    });
    Ok(Step {
        label: format!("step {number} ({name}, line {})", table.line()),
        at,
        on,
        after,
        shard,
        groups,
        alias,
        action,
    })
}

pub(super) struct StepReader<'a> {
    pub table: &'a Table,
    pub scope: Scope<'a>,
    earlier: &'a Earlier,
}

impl StepReader<'_> {
    fn node(&self) -> Result<Vec<Group>, Problem> {
        Ok(vec![self.scope.group(&self.table.require("node")?)?])
    }

    fn between(&self) -> Result<Option<Vec<Group>>, Problem> {
        self.table.read("between", |between| {
            let groups = between.each(|group| self.scope.group(group))?;
            let is_fixed = |group: &Group| group.iter().all(|target| !matches!(target, Target::Role(..)));
            if groups.len() < 2 || (is_fixed(&groups[0]) && groups.iter().all(|group| *group == groups[0])) {
                return Err(between
                    .problem("`between` needs two or more different groups")
                    .help(r#"for example, ["n1", ["n2", "n3"]]"#));
            }
            Ok(groups)
        })
    }

    fn node_or_between(&self) -> Result<Vec<Group>, Problem> {
        match self.between()? {
            Some(_) if self.table.get("node").is_some() => {
                Err(self.table.key_problem("node", "use `node` or `between`, not both"))
            }
            between => between.map_or_else(|| self.node(), Ok),
        }
    }

    fn one_way(&self) -> Result<bool, Problem> {
        let one_way = self.table.read("one_way", Field::flag)?.unwrap_or(false);
        if one_way {
            self.table.require("between")?;
        }
        Ok(one_way)
    }

    fn mode(&self) -> Result<CutMode, Problem> {
        let mode = self.table.read("mode", |mode| {
            mode.choice("mode", &[("drop", CutMode::Drop), ("reject", CutMode::Reject)])
        })?;
        Ok(mode.unwrap_or(CutMode::Drop))
    }

    pub fn site(&self) -> Result<SiteId, Problem> {
        self.scope.site.ok_or_else(|| site_missing(self.table))
    }

    fn fault(&self, kind: FaultKind) -> Result<(Action, Vec<Group>), Problem> {
        let table = self.table;
        let mut shuffle = false;
        let (disruption, groups) = match kind {
            FaultKind::Partition => match (self.between()?, table.get("shape")) {
                (Some(groups), None) => {
                    (Disruption::Partition { mode: self.mode()?, one_way: self.one_way()? }, groups)
                }
                (None, Some(shape)) => {
                    shuffle = table.read("shuffle", Field::flag)?.unwrap_or(false);
                    (
                        Disruption::Shaped(self.shape(&shape)?, self.mode()?),
                        vec![vec![Target::All(self.site()?)]],
                    )
                }
                _ => {
                    return Err(
                        table.missing("between", "a partition takes either `between` or `shape`".to_owned())
                    );
                }
            },
            FaultKind::Isolate => (Disruption::Isolate(self.mode()?), self.node()?),
            FaultKind::SiteOutage if self.scope.topology.sites.len() < 2 => {
                return Err(table.key_problem("do", "`site-outage` needs a second site to be cut from"));
            }
            FaultKind::SiteOutage => {
                (Disruption::SiteOutage(self.mode()?), vec![vec![Target::Site(self.site()?)]])
            }
            FaultKind::Slow => {
                (Disruption::Slow(table.require("latency")?.duration_range()?), self.node_or_between()?)
            }
            FaultKind::Lossy => {
                let per_million = (table.require("loss")?.number(0.0..=1.0)? * 1e6).round() as u64;
                (Disruption::Lossy { per_million }, self.node_or_between()?)
            }
            FaultKind::Halt(how) => (Disruption::Halt(how), self.node()?),
            FaultKind::Pause => (Disruption::Pause, self.node()?),
            FaultKind::Skew => {
                (Disruption::Skew { micros: table.require("by")?.signed_duration()? }, self.node()?)
            }
        };
        let lasting = table.read("for", Field::duration)?;
        if lasting.is_some() && kind == FaultKind::Halt(Halt::Destroy) {
            return Err(table
                .key_problem("for", "`destroy` is for good")
                .help("`wipe` loses the disk and can be undone"));
        }
        Ok((Action::Disrupt { disruption, lasting, shuffle }, groups))
    }

    fn rolling_restart(&self) -> Result<(Action, Vec<Group>), Problem> {
        let down_for = self.table.read("down_for", Field::duration)?.unwrap_or(Span::secs(5));
        let nodes = self.table.read("node", |node| self.scope.group(node))?;
        let nodes = nodes.map_or_else(|| self.site().map(|site| vec![Target::All(site)]), Ok)?;
        Ok((Action::RollingRestart { down_for }, vec![nodes]))
    }

    fn shape(&self, field: &Field) -> Result<Shape, Problem> {
        let shape = field.choice(
            "shape",
            &[("halves", Shape::Halves), ("bridge", Shape::Bridge), ("ring", Shape::Ring)],
        )?;
        if self.scope.topology.site(self.site()?).data_nodes.len() < shape.nodes_min() {
            return Err(
                field.problem(format!("this shape cuts nothing with fewer than {} nodes", shape.nodes_min()))
            );
        }
        Ok(shape)
    }

    pub fn collection(&self) -> Result<Option<CollectionId>, Problem> {
        collections::read(self.table, None, self.scope.topology)
    }

    /// With no space given, a number that earlier steps have only incremented means that counter.
    pub fn keys(&self, field: &Field, space: Option<KeySpace>) -> Result<KeyList, Problem> {
        let (Earlier { written, incremented, .. }, collection) =
            (self.earlier, self.collection()?.unwrap_or_default());
        let key = |number: u32| {
            collections::check_room(field, number.into(), collection)?;
            let is_counter =
                incremented.contains(&(collection, number)) && !written.contains(&(collection, number));
            Ok(Key::within(
                collection,
                space.unwrap_or(if is_counter { KeySpace::Counter } else { KeySpace::Document }),
                number,
            ))
        };
        read_key_numbers(field)?.into_iter().map(key).collect()
    }

    fn expectation<M: Model>(&self) -> Result<(Action, Vec<Group>), Problem> {
        let (table, groups) = (self.table, self.node()?);
        let timing =
            match (table.read("within", Field::duration)?, table.read("throughout", Field::duration)?) {
                (Some(_), Some(_)) => {
                    return Err(table.key_problem("throughout", "use `within` or `throughout`, not both"));
                }
                (_, Some(period)) => Timing::Throughout(period),
                (patience, None) => Timing::Within(patience.unwrap_or(Span::ZERO)),
            };
        let expectation = Expectation {
            conditions: conditions::read::<M>(&table.require("that")?.table()?, &self.scope, |keys| {
                self.keys(keys, None)
            })?,
            timing,
            to: table.read("to", |to| to.site(self.scope.topology))?,
            is_lenient: groups[0].iter().all(|target| target.is_group()),
        };
        Ok((Action::Expect(expectation), groups))
    }

    /// The shard must exist in every site where the step resolves a role.
    fn shard(&self, field: &Field, groups: &[Group]) -> Result<ShardId, Problem> {
        let topology = self.scope.topology;
        let sites = groups.iter().flatten().filter_map(|target| target.site(topology));
        let shards = |site| topology.site(site).shards.len() as u64;
        let most = sites
            .chain(self.scope.site.filter(|_| groups.is_empty()))
            .map(shards)
            .min()
            .or(topology.site_ids().map(shards).max())
            .unwrap_or(1);
        Ok(ShardId::new(field.whole(1..=most)? as usize - 1))
    }

    fn alias(&self, field: &Field, groups: &[Group]) -> Result<String, Problem> {
        let name = field.text()?.trim();
        let is_taken = self.scope.find(name).is_some_and(|target| !matches!(target, Target::Alias(_)));
        if is_taken || RESERVED.contains(&name) {
            Err(field.problem(format!("`{name}` already names something else")))
        } else if groups.is_empty() {
            Err(field.problem("this step chooses no nodes to keep"))
        } else {
            Ok(name.to_owned())
        }
    }
}
