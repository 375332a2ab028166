//! `run`.

use super::args::{Format, RunArgs, Seeds, jobs};
use super::interruption::Interruption;
use super::merge::{Manifest, Part};
use super::output::{ResultFolder, print};
use super::sources::{Loaded, Program, load};
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use riftsim_reports::{Exhibit, printable, write_json, write_summary, write_totals};
use riftsim_sim::{Judging, Model, Summary, Tally, Verdict};
use std::io::Write;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

#[expect(clippy::disallowed_methods, reason = "times the command, and never enters a run")]
pub fn stopwatch() -> Instant {
    Instant::now()
}

/// Prints each scenario's result as it comes, and then the totals and the files.
pub struct Report {
    folder: Option<ResultFolder>,
    format: Format,
    jobs: NonZeroUsize,
    summaries: Vec<Summary>,
}

impl Report {
    pub fn new(folder: Option<ResultFolder>, format: Format, jobs: NonZeroUsize) -> Report {
        Report { folder, format, jobs, summaries: Vec::new() }
    }

    /// `unmet` is a further reason to fail.
    pub fn add<M: Model>(&mut self, loaded: &Loaded<M>, tally: Tally<M>, unmet: Option<&str>) -> Result<()> {
        let (scenario, mut summary) = (&loaded.scenario, tally.finish(|seed| loaded.replay_command(seed)));
        if let Some(unmet) = unmet {
            summary.unmet.insert(0, unmet.to_owned());
            summary.verdict = Verdict::Fail;
        }
        scenario.explain(&mut summary, self.jobs);
        if let Some(folder) = &mut self.folder {
            let gravest = summary.violations.iter().min_by_key(|breach| breach.standing);
            let seed = gravest.map_or(summary.seeds.unwrap_or_default().0, |breach| breach.first_seed);
            let keys = gravest.map(|_| scenario.run(seed).implicated_keys());
            let (run, trace) = scenario.run_following(seed, keys.unwrap_or_default());
            folder.exhibits.push(Exhibit { seed, timeline: trace.timeline(&run.violations) });
        }
        if self.format == Format::Text {
            print(|out| write_summary(out, &summary))?;
        }
        self.summaries.push(summary);
        Ok(())
    }

    fn verdict(&self) -> Verdict {
        if self.summaries.iter().all(|summary| summary.verdict == Verdict::Pass) {
            Verdict::Pass
        } else {
            Verdict::Fail
        }
    }

    pub fn finish(mut self, wall: Duration, manifest: Option<Manifest>) -> Result<Verdict> {
        print(|out| match self.format {
            Format::Text => {
                if let Some(Manifest { shard, .. }) = &manifest {
                    writeln!(
                        out,
                        "This is only shard {shard}; `merge` judges the campaign, from each shard's --out."
                    )?;
                }
                write_totals(out, &self.summaries, wall)
            }
            Format::Json => write_json(out, &self.summaries, wall, None),
        })?;
        self.folder.take().map(|folder| folder.finish(&self.summaries, wall, manifest)).transpose()?;
        Ok(self.verdict())
    }
}

pub fn run<M: Model>(args: &RunArgs, program: &Program<M>) -> Result<Verdict> {
    let is_open = args.seeds.is_some_and(|seeds| seeds.last.is_none() && !seeds.is_fresh);
    ensure!(!is_open || args.budget.is_some(), "--seeds with no end needs --for to say when to stop");
    let is_fresh = args.seeds.is_some_and(|seeds| seeds.is_fresh);
    ensure!(
        !is_fresh || args.shard.is_none(),
        "each shard would draw other fresh seeds; give them all one range"
    );
    let scenarios = load::<M>(&args.scenarios, &args.setup, program)?;
    let folder = args.out.as_deref().map(ResultFolder::create).transpose()?;
    let (mut report, interruption) =
        (Report::new(folder, args.format, jobs(args.jobs)), Interruption::watch()?);
    let (started, mut parts) = (stopwatch(), Vec::new());
    for (index, loaded) in scenarios.iter().enumerate() {
        let share = args
            .budget
            .map(|budget| budget.saturating_sub(started.elapsed()) / (scenarios.len() - index) as u32);
        let began = stopwatch();
        let must_stop = || interruption.has_come() || share.is_some_and(|share| began.elapsed() >= share);
        let (tally, part) = campaign(loaded, args, &mut report.folder, must_stop)?;
        let was_interrupted = interruption.has_come();
        report.add(loaded, tally, was_interrupted.then_some("the campaign was interrupted"))?;
        parts.extend(part);
        if was_interrupted || (args.fail_fast && report.verdict() == Verdict::Fail) {
            break;
        }
    }
    let (wall, is_whole) = (started.elapsed(), parts.len() == scenarios.len());
    let manifest =
        args.shard.map(|shard| Manifest { shard, setup: args.setup.clone(), is_whole, wall, parts });
    let verdict = report.finish(wall, manifest)?;
    Ok(if interruption.has_come() { Verdict::Fail } else { verdict })
}

/// Also returns what `merge` would need, if it ran all its seeds.
fn campaign<'a, M: Model>(
    loaded: &'a Loaded<M>,
    args: &RunArgs,
    folder: &mut Option<ResultFolder>,
    must_stop: impl Fn() -> bool,
) -> Result<(Tally<'a, M>, Option<Part>)> {
    let scenario = &loaded.scenario;
    let (first, last) = match (args.seed, args.seeds.unwrap_or_default()) {
        (Some(seed), _) => (seed, Some(seed)),
        (None, Seeds { first, last, .. }) => {
            (first, last.or(args.budget.is_none().then(|| first + scenario.seeds() - 1)))
        }
    };
    let seeds = first..=last.unwrap_or(u64::MAX);
    let (own, judging) = match (args.shard, args.seed) {
        (Some(shard), _) => (shard.of(&seeds), Judging::Part),
        (None, Some(_)) => (Some(seeds.clone()), Judging::OneRun),
        (None, None) => (Some(seeds.clone()), Judging::Campaign),
    };
    let count = own.as_ref().map_or(0, |own| (own.end() - own.start()).saturating_add(1));
    let progress = progress_bar(scenario.name(), last.map(|_| count));
    let (mut tally, mut link_rows, mut sample) = (Tally::new(scenario, judging), 0, None);
    let ending = own.map(|own| {
        scenario.campaign(own, jobs(args.jobs), |run| {
            tally.add(&run);
            link_rows += run.links.len() as u64;
            sample.get_or_insert_with(|| (run.seed, run.digest.to_string()));
            progress.inc(1);
            let recorded = folder.as_mut().map_or(Ok(()), |folder| folder.add(scenario.name(), &run));
            if recorded.is_err() || must_stop() || (args.fail_fast && tally.has_failed()) {
                return ControlFlow::Break(recorded);
            }
            ControlFlow::Continue(())
        })
    });
    progress.finish_and_clear();
    ending.and_then(ControlFlow::break_value).transpose()?;
    let totals = tally.totals().clone();
    let part = (totals.runs() == count).then(|| Part {
        source: loaded.source.clone(),
        seeds,
        totals,
        link_rows,
        sample,
    });
    Ok((tally, part))
}

/// It draws on standard error, and only if that is a terminal.
pub fn progress_bar(name: &str, runs: Option<u64>) -> ProgressBar {
    let (bar, template) = match runs {
        Some(runs) => {
            (ProgressBar::new(runs), "{prefix} {wide_bar} {human_pos}/{human_len} runs, {eta} left")
        }
        None => (ProgressBar::no_length(), "{prefix} {human_pos} runs in {elapsed}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_prefix(printable(name))
}
