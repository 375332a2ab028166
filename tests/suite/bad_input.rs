//! A bad scenario is refused with its line and a way out; an untidy one reads as the tidy one does.

use riftsim::{Clusters, Scenario};

const TWO_SITES: &str = "[sites.east]\npreset = 'full'\n[sites.west]\npreset = 'full'\n";

#[track_caller]
fn assert_refused(text: &str, overrides: &[&str], place: &str, advice: &str) {
    let overrides: Vec<_> = overrides.iter().map(|&assignment| assignment.to_owned()).collect();
    let Err(problem) = Scenario::<Clusters>::parse("bad.toml", text, &overrides) else {
        panic!("accepted:\n{text}")
    };
    let message = problem.to_string();
    assert!(
        message.contains(place) && message.contains(advice),
        "wanted {place} and {advice} in:\n{message}"
    );
}

#[test]
fn mistakes_in_a_cluster_point_at_their_line() {
    for (line, advice) in [
        ("nodes = ", "not valid TOML"),
        ("nodse = 5", "did you mean `nodes`?"),
        ("nodes =\u{a0}5", "no-break"),
        ("storage.sync = “fsync”", "curly"),
        ("nodes = '5'", "a whole number from 1 to 1000, without quotes"),
        ("election.leader_vote_wait = 1.5s", "needs quotes"),
        ("nodes = 0", "a whole number from 1 to 1000"),
        ("replicas = 4", "4 replicas of a shard need 4 nodes"),
        ("leader_vote_wait = '1m'", "did you mean `election.leader_vote_wait`?"),
        ("seeds = 5", "belongs at the top of the file"),
        ("election.leader_vote_wiat = '1m'", "did you mean `leader_vote_wait`?"),
        ("election.leader_vote_wait = 60", "no unit"),
        ("election.leader_vote_wait = '9s..3s'", "runs backwards"),
        ("storage.sync = 'fsycn'", "did you mean `fsync`?"),
        ("replication.lir = 'report'", "only modelled for Elasticsearch"),
        ("discovery.kind = 'gossip'", "only modelled in the preset `full`"),
        ("discovery.downing = 'off'", "unknown key `downing`"),
        ("recovery.auto_add_replicas = true", "needs `storage.shared = true`"),
        ("replication.pull_replicas = 3", "must be able to lead"),
        ("nodez = 3", "did you mean `nodes`?"),
        ("node.n4.storage.sync = 'none'", "unknown node `n4`"),
        ("node.n2.storage.snyc = 'none'", "did you mean `sync`?"),
        ("node.n2.nodes = 2", "unknown key `nodes`"),
        ("node.n2.storage.versions = 'epoch'", "the same on every node"),
    ] {
        assert_refused(&format!("[cluster]\npreset = 'solr-8.7'\n{line}\n"), &[], "bad.toml:3:", advice);
    }
    assert_refused("[cluster]\npreset = 'solr-87'", &[], "bad.toml:2:", "did you mean `solr-8.7`?");
    assert_refused("[cluster]\npresett = 'full'", &[], "bad.toml:2:", "did you mean `preset`?");
    assert_refused("[clutser]\npreset = 'full'", &[], "bad.toml:1:", "did you mean `cluster`?");
    assert_refused("", &[], "bad.toml", "no cluster");
    for step in ["do = 'wait', at = '20d'", "do = 'crash', node = 'n1', for = '1s..20d'"] {
        let text =
            format!("cluster.preset = 'full'\nworkloads = [{{ rate = 1000 }}]\nsteps = [{{ {step} }}]");
        assert_refused(&text, &[], "bad.toml:2:", "at most 20000000 operations");
    }
}

#[test]
fn mistakes_in_a_step_point_at_their_line() {
    for (step, advice) in [
        ("do = 'crahs', node = 'n1'", "did you mean `crash`?"),
        ("do = 'crash', node = 'n4'", "unknown node `n4`"),
        ("do = 'crash', node = 'leadr'", "did you mean `leader`?"),
        ("do = 'crash', nodes = 'n1'", "did you mean `node`?"),
        ("do = 'crash', node = 'it'", "no step so far has an `on`"),
        ("do = 'crash', node = 'n1', mode = 'drop'", "unknown key `mode`"),
        ("do = 'crash', node = 'leader', shard = 2", "from 1 to 1"),
        ("do = 'crash', node = 'n1', as = 'n2'", "already names something else"),
        ("do = 'destroy', node = 'n1', for = '1s'", "for good"),
        ("do = 'partition', between = ['n1']", "two or more different groups"),
        ("do = 'partition', shape = 'ring'", "fewer than 4 nodes"),
        ("do = 'slow', latency = '1s', node = 'n1', between = ['n1', 'n2']", "not both"),
        ("do = 'move-replica', to = 'n2'", "`from` is missing"),
        ("do = 'add-replica', node = 'all'", "takes one node"),
        ("do = 'delete-by-query', keys = [1, 3]", "one unbroken range"),
        ("do = 'update-metadata'", "only modelled for Elasticsearch"),
        ("do = 'site-outage'", "needs a second site"),
        ("do = 'wait', on = 'leader-electd'", "did you mean `leader-elected`?"),
        ("do = 'write', keys = '5..1'", "rising range"),
        ("do = 'write', keys = '1..999999999'", "at most 1000000 keys"),
        ("do = 'write', keys = 1, via = 'zk'", "data nodes only"),
        ("do = 'expect', node = 'n1', that = {}", "names no fact"),
        ("do = 'expect', node = 'n1', that = { lead = true }", "did you mean `leads`?"),
        ("do = 'expect', node = 'n1', that = { state = 'activ' }", "did you mean `active`?"),
        ("do = 'expect', node = 'n1', that = { term = { mni = 1 } }", "did you mean `min`?"),
    ] {
        assert_refused(
            &format!("cluster.preset = 'full'\nsteps = [\n{{ {step} }},\n]"),
            &[],
            "bad.toml:3:",
            advice,
        );
    }
}

#[test]
fn mistakes_about_elasticsearch_point_at_their_line() {
    for (line, advice) in [
        ("cluster.election.kind = 'zookeeper'", "not modelled for this preset"),
        ("cluster.discovery.kind = 'gossip'", "only modelled in the preset `eskka`"),
        ("cluster.replication.lir = 'terms'", "none, report, in-sync"),
        ("cluster.discovery.unicast_hosts = ['n4']", "unknown node"),
        ("cluster.discovery.minimum_master_node = 2", "did you mean `minimum_master_nodes`?"),
        ("cluster.node.n1.discovery.release = '1.2'", "the same on every node"),
        ("steps = [{ do = 'force-leader' }]", "only modelled for Solr"),
        ("steps = [{ do = 'write', keys = 1, min_rf = 2 }]", "unknown key `min_rf`"),
    ] {
        assert_refused(&format!("cluster.preset = 'es-1.4'\n{line}"), &[], "bad.toml:2:", advice);
    }
}

#[test]
fn mistakes_about_queues_and_collections_point_at_their_line() {
    let sites = "sites = { east = { preset = 'full', collections = ['logs'] }, west.preset = 'full' }";
    for (line, link, advice) in [
        ("steps = [{ do = 'pause-consumer' }]", "preset = 'xdr-4'", "needs a link through Kafka"),
        ("steps = [{ do = 'set', collection = 'logs' }]", "preset = 'crossdc'", "needs one of"),
        ("steps = [{ do = 'set', topic = 2 }]", "preset = 'crossdc'", "from 1 to 1"),
        (
            "steps = [{ do = 'crash', node = 'west.mirror' }]",
            "preset = 'crossdc', mirror = false",
            "unknown node",
        ),
        (
            "steps = [{ do = 'write', site = 'west', collection = 'logs', keys = 1 }]",
            "preset = 'cdcr'",
            "never has this collection",
        ),
        (
            "steps = [{ do = 'write', site = 'east', collection = 'logs', keys = 9_000_000 }]",
            "preset = 'cdcr'",
            "end at 8000000",
        ),
        ("workloads = [{ site = 'east', collection = 'log' }]", "preset = 'cdcr'", "did you mean `logs`?"),
        (
            "steps = [{ do = 'drop-collection', site = 'east', collection = 'logs' }, { do = 'create-collection', site = 'east', collection = 'logs' }]",
            "preset = 'cdcr'",
            "cannot be created again",
        ),
    ] {
        let text = format!("{line}\n{sites}\nlinks = [{{ from = 'east', to = 'west', {link} }}]");
        assert_refused(&text, &[], "bad.toml:1:", advice);
    }
    for (link, advice) in [
        ("preset = 'crossdc', priority.log = 2", "did you mean `logs`?"),
        ("preset = 'crossdc', auto_heal = true", "needs a `check_interval`"),
        ("preset = 'crossdc', forward = true", "unknown key `forward`"),
        ("preset = 'xdr-4', kind = 'queue'", "not modelled for this preset"),
    ] {
        assert_refused(
            &format!("{sites}\nlinks = [{{ from = 'east', to = 'west', {link} }}]"),
            &[],
            "bad.toml:2:",
            advice,
        );
    }
}

#[test]
fn mistakes_between_sites_point_at_their_line() {
    for (line, advice) in [
        ("links = [{ from = 'east', to = 'wets', preset = 'xdr-4' }]", "did you mean `west`?"),
        ("links = [{ from = 'east', to = 'east', preset = 'xdr-4' }]", "two different sites"),
        ("links = [{ from = 'east', to = 'west', preset = 'full' }]", "unknown link preset"),
        ("steps = [{ do = 'crash', node = 'n1' }]", "did you mean `east.n1`?"),
        ("workloads = [{ rate = 5 }]", "needs a `site`"),
        ("workloads = [{ site = 'east', mix = { insrt = 1 } }]", "did you mean `insert`?"),
        ("workloads = [{ site = 'east', rate = 1e6, until = '1h' }]", "at most 20000000 operations"),
        ("chaos.faults = ['power-of']", "did you mean `power-off`?"),
        ("check.tolerate = ['panic']", "unknown invariant"),
        ("check.also = ['single-master']", "cannot be checked"),
        ("check = { also = ['max-unavailable'] }", "without `max_unavailable`"),
        ("workloads = [{ site = 'east', from = '5m' }]", "would never run"),
        ("check.max_lag = '1s'", "without a link"),
        ("cluster.preset = 'full'", "not both"),
    ] {
        assert_refused(&format!("{line}\n{TWO_SITES}"), &[], "bad.toml:1:", advice);
    }
}

#[test]
fn a_mistake_in_an_override_points_at_the_override() {
    for (assignment, advice) in [
        ("sites.east.replication.lri=none", "did you mean `lir`?"),
        ("sites.esat.nodes=5", "did you mean `east`?"),
        ("sites.east.preset.x=1", "a single value"),
        ("links.0.forward=true", "no entry `0`"),
        ("seeds", "expected KEY=VALUE"),
        ("chaos.faults=[crash]", "not valid TOML"),
    ] {
        assert_refused(TWO_SITES, &[assignment], "--set:1:", advice);
    }
}

#[test]
fn a_file_as_people_type_it_gives_the_same_run() {
    let tidy = "cluster.preset = 'full'\nsteps = [{ do = 'power-off', node = 'n2', at = '90s', for = '1500ms..3s' }]\n";
    let digest = |text: &str| crate::common::parse::<Clusters>(text, &[]).run(1).digest;
    for untidy in [
        format!("\u{feff}# caf\u{e9}\n{tidy}").replace('\n', "\r\n"),
        tidy.replace("power-off", "Power_Off").replace("n2", " N2").replace("full", "Full"),
        tidy.replace("90s", "1m 30s").replace("1500ms..3s", "1.5 s .. 3 S"),
    ] {
        assert_eq!(digest(&untidy), digest(tidy), "{untidy}");
    }
    assert_ne!(digest(&tidy.replace("90s", "91s")), digest(tidy));
}
