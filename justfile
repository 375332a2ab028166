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

# Messages a second on one core, beside any peer programs given
bench *peers:
    benches/compare {{peers}}

# Which faults lose writes on which Solr preset, as a table
solr-faults:
    benches/solr-faults

# The hardened presets over 20,000 seeds each; takes minutes
soak:
    cargo run --release -- run full-cluster solr-chaos active-active --seeds 20000

# Build the library's documentation
docs:
    cargo doc --no-deps

# Find a lost write, and show how it happened
demo:
    cargo run --release -- run solr/without-lir
    -cargo run --release -- replay solr/without-lir --seed 0 --trace
