//! The grammar of the command line as a whole.

use std::time::Duration;

use clap::{CommandFactory, Parser};

use super::output::Format;
use crate::{Cli, EXIT_USAGE};

fn parse(line: &str) -> Result<Cli, clap::Error> {
    Cli::try_parse_from(["skidway"].into_iter().chain(line.split(' ')))
}

#[test]
fn the_definitions_are_consistent() {
    Cli::command().debug_assert();
}

#[test]
fn client_options_go_before_between_or_after_subcommands() {
    for line in [
        "--timeout 2s --format json topic describe t",
        "topic --timeout 2000 describe --format json t",
        "--format json topic describe t --timeout 2s",
    ] {
        let options = parse(line).unwrap().options;
        assert_eq!((options.timeout, options.format), (Some(Duration::from_secs(2)), Format::Json), "{line}");
    }
}

#[test]
fn negative_numbers_are_values() {
    for (line, parsed) in [("consume t -o -5 -e", "BeforeEnd(5)"), ("produce t --acks -1", "acks: All")] {
        let crate::Command::Client(command) = parse(line).unwrap().command else { panic!("{line}") };
        assert!(format!("{command:?}").contains(parsed), "{command:?}");
    }
}

#[test]
fn wrong_usage_names_its_cause() {
    for (line, cause) in [
        ("consume t -f %x", "%x is not a field"),
        ("consume t -o yesterday", "write start"),
        ("produce t -k a -K :", "cannot be used with"),
        ("produce t -z brotli", "brotli"),
        ("produce t -H name", "NAME=VALUE"),
        ("topic alter t", "required"),
        ("topic trim t --before 5", "--partition"),
        ("topic apply", "--file"),
        ("erase t", "--key"),
        ("erase t --key a --key-file f", "cannot be used with"),
        ("erase t --key a --wait", "--wait"),
        ("erase t --key-base64 !", "base64"),
        ("erase t --status 1", "cannot be used with"),
        ("topic list --timeout 0", "1ms to 365d"),
        ("user create ada --password secret", "unexpected argument"),
        ("user create ada --no-password --new-password-file f", "cannot be used with"),
        ("acl grant ada read", "--topic"),
        ("acl grant ada read,own --cluster", "read, write, admin"),
        ("cluster config set", "required"),
        ("partition elect t -p 0", "--to"),
        ("partition move t -p 0 --to 1 --throttle 0", "above 0"),
        ("partition cancel-move", "required"),
        ("partition cancel-move --all -p 0", "cannot be used with"),
        ("broker decommission 1 --cancel --dry-run", "cannot be used with"),
        ("bench --bytes 1GiB --duration 1s", "cannot be used with"),
        ("bench --record-size 0", "above 0"),
    ] {
        let error = parse(line).err().unwrap_or_else(|| panic!("{line} was accepted"));
        assert!(error.exit_code() == i32::from(EXIT_USAGE) && error.to_string().contains(cause), "{line}: {error}");
    }
}
