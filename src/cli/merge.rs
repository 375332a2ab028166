//! `--shard` and `merge`: one campaign on several machines.

use super::args::{MergeArgs, Setup};
use super::output::{ResultFolder, is_same_file};
use super::run::Report;
use super::sources::{Program, Source};
use anyhow::{Context, Result, bail, ensure};
use riftsim_sim::{Judging, Model, Tally, Totals, Verdict};
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;
use std::{fmt, fs};

pub const SHARD_FILE: &str = "shard.bin";
const SHARDS_MAX: u64 = 100_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    pub fn parse(text: &str) -> Result<Shard, String> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        let shard = numbers.filter(|&(index, count)| index < count && count <= SHARDS_MAX);
        let shard = shard.map(|(index, count)| Shard { index, count });
        shard.ok_or_else(|| format!("expected I/N, with I from 0 to N-1 and N at most {SHARDS_MAX}"))
    }

    /// Its share, which is empty if there are too few. Neighbours stay together, for guided search.
    pub fn of(self, seeds: &RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
        let (first, count) = (u128::from(*seeds.start()), u128::from(seeds.end() - seeds.start()) + 1);
        let [start, end] = [self.index, self.index + 1]
            .map(|index| first + count * u128::from(index) / u128::from(self.count));
        (start < end).then(|| start as u64..=(end - 1) as u64)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// What a shard did of one scenario.
#[derive(Serialize, Deserialize)]
pub struct Part {
    pub source: Source,
    /// Of the whole campaign.
    pub seeds: RangeInclusive<u64>,
    pub totals: Totals,
    pub link_rows: u64,
    /// Its first seed and that run's digest, which tell whether this build runs as that one did.
    pub sample: Option<(u64, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub shard: Shard,
    pub setup: Setup,
    pub is_whole: bool,
    pub wall: Duration,
    pub parts: Vec<Part>,
}

impl Manifest {
    pub fn to_bytes(&self, rows_hash: u64) -> Result<Vec<u8>> {
        Ok(postcard::to_stdvec(&(env!("CARGO_PKG_VERSION"), self, rows_hash))?)
    }

    fn read(folder: &Path) -> Result<Manifest> {
        let bytes =
            fs::read(folder.join(SHARD_FILE)).context("it is not the --out folder of a run with --shard")?;
        let damaged = || format!("its {SHARD_FILE} is damaged");
        let (version, rest) = postcard::take_from_bytes::<&str>(&bytes).with_context(damaged)?;
        ensure!(
            version == env!("CARGO_PKG_VERSION"),
            "it must be merged by riftsim {}",
            version.escape_debug()
        );
        let (manifest, rows_hash): (Manifest, u64) = postcard::from_bytes(rest).with_context(damaged)?;
        ensure!(manifest.is_whole, "its run stopped before its last seed");
        ensure!(
            ResultFolder::hash_rows(folder)? == rows_hash,
            "its CSV files have been cut short or changed since it ran"
        );
        Ok(manifest)
    }

    fn difference(&self, other: &Manifest) -> Option<&'static str> {
        let differ = |differ: fn(&Part, &Part) -> bool| {
            self.parts.len() != other.parts.len()
                || self.parts.iter().zip(&other.parts).any(|(one, other)| differ(one, other))
        };
        let differences = [
            (self.shard.count != other.shard.count, "the number of shards"),
            (differ(|one, other| one.source != other.source), "their scenarios, or the paths that name them"),
            (self.setup.options() != other.setup.options(), "--set, --engine or --search"),
            (differ(|one, other| one.seeds != other.seeds), "their seeds"),
        ];
        differences.into_iter().find(|difference| difference.0).map(|difference| difference.1)
    }
}

fn read_all(args: &MergeArgs) -> Result<Vec<(&Path, Manifest)>> {
    let read = |folder: &Path| {
        ensure!(!is_same_file(folder, &args.out), "it is also --out");
        Manifest::read(folder)
    };
    let shards = args.folders.iter().map(|folder| {
        Ok((folder.as_path(), read(folder).with_context(|| format!("cannot merge `{}`", folder.display()))?))
    });
    let mut shards = shards.collect::<Result<Vec<_>>>()?;
    shards.sort_by_key(|shard| shard.1.shard.index);
    for [(one, first), (other, second)] in shards.array_windows() {
        let (one, other) = (one.display(), other.display());
        if let Some(difference) = first.difference(second) {
            bail!("`{one}` and `{other}` are not of one campaign: they differ in {difference}");
        }
        ensure!(
            first.shard.index != second.shard.index,
            "`{one}` and `{other}` are both shard {}",
            first.shard.index
        );
    }
    let count = shards[0].1.shard.count;
    match (0..count)
        .find(|&index| shards.get(index as usize).is_none_or(|shard| shard.1.shard.index != index))
    {
        Some(missing) => bail!("shard {missing}/{count} is missing"),
        None => Ok(shards),
    }
}

pub fn merge<M: Model>(args: &MergeArgs, program: &Program<M>) -> Result<Verdict> {
    let shards = read_all(args)?;
    let Manifest { setup, parts, .. } = &shards[0].1;
    let scenarios =
        parts.iter().map(|part| part.source.clone().load(setup, program)).collect::<Result<Vec<_>>>()?;
    let mut rows: Vec<_> = shards.iter().map(|shard| ResultFolder::rows_of(shard.0)).collect();
    let mut folder = ResultFolder::create(&args.out)?;
    let mut tallies = Vec::new();
    for (index, loaded) in scenarios.iter().enumerate() {
        let tally = tallies.push_mut(Tally::new(&loaded.scenario, Judging::Campaign));
        for ((path, manifest), rows) in shards.iter().zip(&mut rows) {
            let Part { totals, link_rows, sample, .. } = &manifest.parts[index];
            let is_same =
                sample.iter().all(|(seed, digest)| loaded.scenario.run(*seed).digest.to_string() == *digest);
            ensure!(
                is_same,
                "`{}` was made by another build, in which a seed is another run",
                path.display()
            );
            (folder.runs.copy(rows, [totals.runs(), *link_rows]))
                .with_context(|| format!("cannot merge the CSV files of `{}`", path.display()))?;
            tally.add_totals(totals.clone());
        }
    }
    let mut report = Report::new(Some(folder), args.format, super::args::jobs(None));
    for (loaded, tally) in scenarios.iter().zip(tallies) {
        report.add(loaded, tally, None)?;
    }
    report.finish(shards.iter().map(|shard| shard.1.wall).max().unwrap_or_default(), None)
}
