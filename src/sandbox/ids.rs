//! Ids in Airtable's form: a prefix such as `rec`, followed by 14 letters and digits.

pub fn random_id(prefix: &str) -> String {
    draw_id(prefix, &mut fastrand::Rng::new())
}

/// Returns `id` if there is one, and otherwise an id that is always the same for the same `names`.
pub fn id_or_derived(id: Option<&String>, prefix: &str, names: &[&str]) -> String {
    id.cloned().unwrap_or_else(|| {
        let hash = blake3::hash(names.join("\0").as_bytes());
        let seed = hash.as_bytes().first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        draw_id(prefix, &mut fastrand::Rng::with_seed(seed))
    })
}

fn draw_id(prefix: &str, random: &mut fastrand::Rng) -> String {
    prefix.chars().chain((0..14).map(|_| random.alphanumeric())).collect()
}
