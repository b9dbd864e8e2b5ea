//! The real binary against the sandbox, one story a test.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod accidents;
mod airtable;
mod alerts;
mod api;
mod attachments;
mod calls;
mod check;
mod commands;
mod config;
mod creating;
mod credentials;
mod daemon;
mod databases;
mod docs;
mod documents;
mod drift;
mod example;
mod feed;
mod files;
mod for_each;
mod formats;
mod guardrails;
mod health;
mod init;
mod inputs;
mod journal;
mod layers;
mod library;
mod links;
mod mistakes;
mod modes;
mod other_tables;
mod paging;
mod properties;
mod recordings;
mod recovery;
mod rejections;
mod released;
mod restoring;
mod revert;
mod revert_after_changes;
mod review;
mod sandbox;
mod saved_plans;
mod secrets;
mod shaping;
mod shared_state;
#[cfg(target_os = "linux")]
mod slow_sources;
mod socrata;
mod socrata_creating;
mod socrata_types;
mod support;
mod syncs;
#[cfg(target_os = "linux")]
mod terminal;
mod types;
mod unattended;
mod values;
