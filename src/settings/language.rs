//! The languages in which a field can read the names of months.

use serde::{Deserialize, Deserializer, de};

/// A language's names, each list in the calendar's order.
#[derive(Debug, Clone, Copy)]
pub struct Language {
    /// In full, abbreviated, and in another grammatical case if the language has one.
    pub months: [&'static [&'static str]; 3],
    /// In full and abbreviated.
    pub weekdays: [&'static [&'static str]; 2],
}

/// Names each locale, because the tables of all the library's locales would add a megabyte to the binary.
macro_rules! languages {
    ($($code:literal => $locale:ident),* $(,)?) => {
        const CODES: &[&str] = &[$($code),*];

        fn language(code: &str) -> Option<Language> {
            match code {
                $($code => {
                    use pure_rust_locales::$locale::LC_TIME::{ABDAY, ABMON, ALT_MON, DAY, MON};
                    Some(Language { months: [MON, ABMON, ALT_MON.unwrap_or_default()], weekdays: [DAY, ABDAY] })
                })*
                _ => None,
            }
        }
    };
}

languages! {
    "bg" => bg_BG, "ca" => ca_ES, "cs" => cs_CZ, "da" => da_DK, "de" => de_DE, "de-at" => de_AT,
    "el" => el_GR, "en" => en_US, "es" => es_ES, "et" => et_EE, "fi" => fi_FI, "fr" => fr_FR,
    "hr" => hr_HR, "hu" => hu_HU, "id" => id_ID, "is" => is_IS, "it" => it_IT, "lt" => lt_LT,
    "lv" => lv_LV, "ms" => ms_MY, "nb" => nb_NO, "nl" => nl_NL, "nn" => nn_NO, "no" => nb_NO,
    "pl" => pl_PL, "pt" => pt_PT, "ro" => ro_RO, "ru" => ru_RU, "sk" => sk_SK, "sl" => sl_SI,
    "sv" => sv_SE, "tr" => tr_TR, "uk" => uk_UA,
}

/// Reads a code such as `fr`, or one with a region, such as `pt-BR`.
impl<'de> Deserialize<'de> for Language {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let code = name.to_lowercase().replace('_', "-");
        language(&code)
            .or_else(|| language(code.split_once('-')?.0))
            .ok_or_else(|| de::Error::unknown_variant(&name, CODES))
    }
}
