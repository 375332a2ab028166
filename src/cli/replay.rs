//! `replay`.

use super::args::{Format, ReplayArgs};
use super::output::{WholeFile, print};
use super::run::stopwatch;
use super::sources::{Program, is_scenario_name, load_one};
use anyhow::{Error, Result, ensure};
use riftsim_reports::{Detail, Exhibit, report_html, trace_lines, write_json, write_summary, write_trace};
use riftsim_sim::{Judging, Model, Tally, Verdict};
use std::cell::LazyCell;

pub fn replay<M: Model>(args: &ReplayArgs, program: &Program<M>) -> Result<Verdict> {
    let filter = args.filter.filter()?;
    let loaded = load_one::<M>("replay", &args.scenario, &args.setup, program)?;
    ensure!(!args.html.as_deref().is_some_and(is_scenario_name), "--html would write a page to a .toml file");
    let page =
        args.html.as_deref().map(|path| WholeFile::create_beside(path, loaded.location())).transpose()?;
    let (scenario, seed, started) = (&loaded.scenario, args.seed, stopwatch());
    let run = scenario.run(seed);
    let followed = LazyCell::new(|| scenario.run_following(seed, run.implicated_keys()).1);

    let detail = args.trace.map(Detail::from);
    // A whole trace takes ten times the memory. JSON numbers its records, and a filter may name any.
    let needs_every_record = detail != Some(Detail::Events)
        || args.format == Format::Json
        || !filter.keys.is_empty()
        || !filter.layers.is_empty();
    let lines = detail.map(|detail| {
        let whole = needs_every_record.then(|| scenario.run_traced(seed).1);
        trace_lines(whole.as_ref().unwrap_or_else(|| &followed), &run, detail, &filter)
    });
    let lines = lines.transpose().map_err(Error::msg)?;

    let mut tally = Tally::new(scenario, Judging::OneRun);
    tally.add(&run);
    let mut summaries = [tally.finish(|seed| loaded.replay_command(seed))];
    if !run.violations.is_empty() {
        summaries[0].explain_run(&run, &followed);
    }
    print(|out| match args.format {
        Format::Json => write_json(out, &summaries, started.elapsed(), lines.as_deref()),
        Format::Text => {
            lines.iter().zip(detail).try_for_each(|(lines, detail)| write_trace(&mut *out, lines, detail))?;
            write_summary(out, &summaries[0])
        }
    })?;
    if let Some(page) = page {
        let exhibit = Exhibit { seed, timeline: followed.timeline(&run.violations) };
        page.commit(report_html(&summaries, &[exhibit]).as_bytes())?;
    }
    Ok(summaries[0].verdict)
}
