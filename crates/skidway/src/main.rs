//! The code is in the library, which cargo can compile beside the crates that it depends on. A binary waits for them.

fn main() -> std::process::ExitCode {
    skidway::run()
}
