set shell := ["bash", "-cu"]

# List the recipes
default:
    @just --list

# Run every test
test:
    cargo test

# Check formatting and lints
lint:
    cargo fmt --all --check
    cargo clippy --all-targets -- -D warnings

# Compare the ZooKeeper model with a real server; installs one with apt-get if need be
conformance:
    bash .ci/zookeeper-conformance

# Everything that CI runs
ci:
    bash .ci/run

# Run deploy/slurm-array.sh on a one-node Slurm cluster; installs one with apt-get if need be
slurm:
    bash .ci/slurm

# Lint the templates in deploy/
deploy-checks:
    bash .ci/deploy-checks

# Build the two examples as crates outside the checkout
scratch-crates:
    bash .ci/scratch-crates

# Install from the checkout, from git and from the packaged crates, and run each
installs:
    bash .ci/installs

# Messages a second on one core, beside any peer programs given; then the cost of each preset and command
bench *peers:
    benches/compare {{peers}}
    benches/paths

# Which faults lose writes on which Solr preset, as a table
solr-faults:
    benches/solr-faults

# The model's losses in Jepsen's set test, as a table
jepsen:
    benches/jepsen

# Zen against eskka and Zen2, as a table
discovery:
    cargo bench --bench discovery

# CPU time to find known bugs under each kind of search, as a table
search:
    cargo bench --bench search

# Every link under the same outages, as a table
links:
    benches/links

# Time and memory for gossip among 1,000 nodes, on one core
gossip-1000:
    cargo build --release
    for file in benches/gossip-1000/*; do /usr/bin/time -f '%e s, %M KB' target/release/riftsim run $file; done

# The hardened presets over 20,000 seeds each; takes an hour
soak:
    cargo run --release -- run full-cluster solr-chaos active-active es-7-chaos {xdr,crossdc}/hardened-{one-way,both-ways} --seeds 20000

# Write docs/settings.md afresh
settings:
    cargo run --quiet -- schema --markdown >docs/settings.md

# Build the library's documentation
docs:
    cargo doc --no-deps

# Find a lost write, and show how it happened
demo:
    cargo run --release -- run solr/without-lir
    -cargo run --release -- replay solr/without-lir --seed 0 --trace
