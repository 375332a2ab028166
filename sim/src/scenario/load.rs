//! `[[workloads]]` and `[chaos]`.

use super::names::{read_own_site, site_missing};
use super::{collections, read_tables, steps};
use crate::input::{Field, Problem, Table};
use crate::model::{Model, OperationSpec};
use crate::operation::{Key, Particulars, Verb};
use crate::script::{Activity, Chaos, DEFAULT_DURATION, FaultKind, Workload};
use crate::time::{Span, SpanRange};
use crate::topology::{NodeId, NodeKind, SiteId, Topology};

pub(super) const DEFAULT_TIMEOUT: Span = Span::secs(30);
const WORKLOADS_MAX: usize = 20;
const BATCH_MAX: u64 = 100_000;
const CLIENTS_MAX: u64 = 100;
/// Each workload's inserts must fit its share of the key space.
const OPERATIONS_MAX: f64 = 20e6;

/// Also adds the client nodes. Every site gets one at least, for steps and probes.
pub(super) fn read_workloads(
    root: &Table,
    topology: &mut Topology,
    model: &mut impl Model,
) -> Result<Vec<Workload>, Problem> {
    let has_steps = root.get("steps").is_some_and(|steps| !steps.list().is_empty());
    let duration = root
        .read("duration", Field::duration_range)?
        .map(|range| range.max)
        .or((!has_steps).then_some(DEFAULT_DURATION));
    let tables = read_tables(root, "workloads", WORKLOADS_MAX)?;
    let workloads = tables
        .iter()
        .map(|table| read_workload(root, table, tables.len(), duration, topology, model))
        .collect();
    for site in topology.site_ids() {
        if topology.site(site).clients.is_empty() {
            add_client(topology, site);
        }
    }
    workloads
}

fn add_client(topology: &mut Topology, site: SiteId) -> NodeId {
    let name = format!("c{}", topology.site(site).clients.len() + 1);
    let client = topology.add_node(site, name, NodeKind::Client);
    topology.sites[site.index()].clients.push(client);
    client
}

fn read_workload(
    root: &Table,
    table: &Table,
    workloads: usize,
    duration: Option<Span>,
    topology: &mut Topology,
    model: &mut impl Model,
) -> Result<Workload, Problem> {
    let site = read_own_site(table, topology)?;
    let OperationSpec { index, is_local, .. } = model.read_operation(site, Verb::Write, None, table)?;
    table.allow_only(&[
        "site",
        "rate",
        "clients",
        "timeout",
        "retries",
        "from",
        "until",
        "keys",
        "mix",
        "collection",
        "batch",
        "clients_in",
    ])?;
    let site = site.ok_or_else(|| site_missing(table))?;
    let rate = table.read("rate", |rate| rate.number(0.001..=1e6))?.unwrap_or(20.0);
    let clients = table.read("clients", |clients| clients.whole(1..=CLIENTS_MAX))?.unwrap_or(1);

    let collection = collections::read(table, Some(site), topology)?.unwrap_or_default();
    let (batch, home) =
        (read_batch(table)?, table.read("clients_in", |home| home.site(topology))?.unwrap_or(site));
    let keys = table.read("keys", |keys| {
        let count = keys.whole(1..=Key::NUMBER_MAX.into())?;
        collections::check_room(keys, count, collection).map(|()| count)
    })?;
    let most = OPERATIONS_MAX.min(Workload::inserts_max(collection, workloads).into());
    let from = table.read("from", Field::duration_range)?.map_or(Span::ZERO, |range| range.min);
    let until = table.read("until", Field::duration_range)?.map(|range| range.max);
    let end = match until.into_iter().chain(duration).min() {
        Some(end) if end <= from => {
            return Err(table.key_problem(
                "from",
                format!("this workload would never run: it starts at {from} and must end at {end}"),
            ));
        }
        Some(end) => end,
        None => steps::stated_length(root)?,
    };
    if rate * (end.as_secs_f64() - from.as_secs_f64()) > most {
        let message = format!("this workload may issue at most {most} operations in a run");
        return Err(table
            .key_problem("rate", message)
            .help("lower `rate` or `duration`, and run more seeds"));
    }
    Ok(Workload {
        particulars: Particulars { index, is_local, is_batched: batch > 1, ..Particulars::default() },
        site,
        collection,
        batch,
        clients: (0..clients).map(|_| add_client(topology, home)).collect(),
        interval_micros: 1e6 / rate * batch as f64,
        timeout: table.read("timeout", Field::period)?.unwrap_or(DEFAULT_TIMEOUT),
        retries: table.read("retries", |retries| retries.whole(0..=100))?.unwrap_or(0) as u8,
        from: table.read("from", Field::duration)?.unwrap_or_default(),
        until: table.read("until", Field::duration)?,
        keys: keys.unwrap_or(100),
        mix: table.read("mix", |mix| read_mix(&mix.table()?))?.unwrap_or(vec![(Activity::Insert, 1)]),
    })
}

pub(super) fn read_batch(table: &Table) -> Result<usize, Problem> {
    Ok(table.read("batch", |batch| batch.whole(1..=BATCH_MAX))?.unwrap_or(1) as usize)
}

fn read_mix(table: &Table) -> Result<Vec<(Activity, u64)>, Problem> {
    let named = [
        ("insert", Activity::Insert),
        ("update", Activity::Update),
        ("delete", Activity::Delete),
        ("increment", Activity::Increment),
        ("read", Activity::Read),
    ];
    let mut mix = Vec::new();
    for (name, activity) in named {
        let weight = table.read(name, |weight| weight.number(0.0..=1e6))?.unwrap_or(0.0);
        mix.push((activity, (weight * 1e6).round() as u64));
    }
    table.refuse_unknown()?;
    mix.retain(|activity| activity.1 > 0);
    if mix.is_empty() {
        Err(table.problem("this mix has no operation with a weight above 0"))
    } else {
        Ok(mix)
    }
}

pub(super) fn read_chaos(table: &Table, topology: &Topology) -> Result<Chaos, Problem> {
    table.allow_only(&["faults", "every", "lasting", "max_down", "uniform"])?;
    let faults = table.require("faults")?.each(|name| match name.choice("fault", &FaultKind::NAMED)? {
        FaultKind::SiteOutage if topology.sites.len() < 2 => {
            Err(name.problem("`site-outage` needs a second site to be cut from"))
        }
        kind => Ok(kind),
    })?;
    let every = table.read("every", |every| every.duration_range_from(Span::millis(1)))?;
    Ok(Chaos {
        faults,
        every: every.unwrap_or(SpanRange::new(Span::secs(5), Span::secs(30))),
        lasting: table
            .read("lasting", Field::duration_range)?
            .unwrap_or(SpanRange::new(Span::secs(1), Span::secs(90))),
        is_uniform: table.read("uniform", Field::flag)?.unwrap_or(false),
        max_down: table.read("max_down", |most| most.whole(0..=1_000))?.map(|most| most as usize),
    })
}
