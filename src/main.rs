//! The `rowplan` command.

/// A large plan is millions of small values, which this makes and frees faster than the system does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    rowplan::cli::main()
}
