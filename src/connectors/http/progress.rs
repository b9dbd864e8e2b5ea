//! Tells from a member's name and value whether a response has more pages. APIs build these names from
//! a few words, so a name is judged by its words.

/// What a count counts.
const ROW_WORDS: [&str; 16] = [
    "item", "record", "result", "row", "entry", "entrie", "element", "hit", "match", "matche",
    "matched", "found", "feature", "object", "doc", "document",
];
const COUNT_WORDS: [&str; 7] = ["total", "count", "num", "number", "n", "nb", "remaining"];
/// What a pointer to the next page can be.
const POINTER_WORDS: [&str; 15] = [
    "page", "url", "uri", "link", "href", "cursor", "token", "offset", "key", "marker", "start",
    "batch", "id", "position", "number",
];
const FILLER_WORDS: [&str; 7] = ["of", "is", "has", "odata", "all", "available", "in"];

/// How far a read has got, to compare with the totals and links in a response.
#[derive(Clone, Copy)]
pub struct ReadProgress {
    /// How many rows and pages have been read. `None` if totals in the response are to be ignored,
    /// as when the config sets `total`.
    pub rows_and_pages: Option<(usize, usize)>,
    /// Whether a next link or a cursor counts as an indicator. It does not always, because an empty
    /// last page may still point to a next page.
    pub counts_links: bool,
    /// Whether this is the first page. On a later page, a cursor may be that page's own and not the
    /// next page's.
    pub is_first: bool,
}

impl ReadProgress {
    /// Whether a header or a member with this name and value shows that there is more to read.
    /// `rows_name` is the name of the list of rows beside it, such as `orders`, or is empty.
    pub fn shows_more(self, name: &str, value: &str, rows_name: &str) -> bool {
        let value = value.to_lowercase();
        let is_yes = matches!(value.as_str(), "true" | "1" | "yes" | "y");
        let is_no = matches!(value.as_str(), "false" | "0" | "no" | "n");
        let is_link = self.counts_links && !is_no && !matches!(value.as_str(), "" | "-1" | "null");
        let (rows, pages) = self.rows_and_pages.unzip();
        let is_above = |so_far: Option<usize>| {
            so_far.zip(value.parse::<usize>().ok()).is_some_and(|(so_far, total)| total > so_far)
        };

        let row_words = singular_words(rows_name);
        let all = singular_words(name);
        let names_rows =
            |word: &str| ROW_WORDS.contains(&word) || row_words.iter().any(|own| own == word);
        let has_row_word = all.iter().any(|word| names_rows(word));
        let is_plural = name.to_lowercase().contains("pages");
        let words: Vec<&str> =
            all.iter().map(String::as_str).filter(|word| !FILLER_WORDS.contains(word)).collect();
        let has = |word: &str| words.contains(&word);
        let has_only =
            |is_allowed: &dyn Fn(&str) -> bool| words.iter().all(|word| is_allowed(word));
        let is_count = |word: &str| COUNT_WORDS.contains(&word);

        match words[..] {
            [] => false,
            // Elasticsearch's total is only a lower bound.
            ["relation"] => value == "gte",
            ["done"] | ["end", "stream"] | ["last"] => value == "false",
            ["last", "page"] => value == "false" || is_above(pages),
            ["offset" | "after" | "cursor"] => {
                is_link && self.is_first && value.parse::<f64>().is_err()
            }
            ["sforce", "locator"] | ["continuation" | "resumption", "token"] | ["continuation"] => {
                is_link
            }
            ["page"] => is_plural && is_above(pages),
            _ if has("more")
                || has("truncated")
                || (has("exceeded") && has("limit") && !has("rate")) =>
            {
                is_yes
            }
            _ if has("next") && all.first().is_some_and(|first| first == "has") => is_yes,
            _ if has("next") => {
                is_link
                    && has_only(&|word| {
                        word == "next" || POINTER_WORDS.contains(&word) || names_rows(word)
                    })
            }
            _ if !words.iter().any(|word| is_count(word)) => false,
            _ if has("remaining") => has_row_word && is_above(rows.map(|_| 0)),
            // `page_number` is this page's own.
            _ if has("page") => {
                (is_plural || has("total") || has("count"))
                    && has_only(&|word| word == "page" || is_count(word))
                    && is_above(pages)
            }
            _ => {
                let is_total = has_row_word || has("total") || has("count");
                let is_qualifier =
                    |word: &str| matches!(word, "size" | "estimated" | "filtered") && has("total");
                is_total
                    && has_only(&|word| is_count(word) || names_rows(word) || is_qualifier(word))
                    && is_above(rows)
            }
        }
    }
}

/// The words of `hasMore`, `has_more` or `hasmore`, in lower case and without a plural's `s`.
fn singular_words(name: &str) -> Vec<String> {
    /// The words that names without capitals or underscores start with, such as `nhits` and `totalcount`.
    const PREFIXES: [&str; 9] = ["has", "next", "total", "num", "nb", "page", "last", "more", "is"];
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for character in name.chars() {
        spaced.extend((character.is_uppercase() && follows_lower_case).then_some(' '));
        spaced.push(character);
        follows_lower_case = character.is_lowercase();
    }
    let mut words = Vec::new();
    for word in crate::text::words(&spaced) {
        let mut rest = word.as_str();
        while let Some((prefix, after)) = split_prefix(rest, &PREFIXES) {
            words.push(prefix.to_owned());
            rest = after;
        }
        words.push(if rest.len() > 3 { rest.trim_end_matches('s') } else { rest }.to_owned());
    }
    words
}

fn split_prefix<'a>(word: &'a str, prefixes: &[&'a str]) -> Option<(&'a str, &'a str)> {
    let is_row_word = |rest: &&str| ROW_WORDS.contains(&rest.trim_end_matches('s'));
    let by_prefix = prefixes.iter().find_map(|prefix| {
        Some((*prefix, word.strip_prefix(prefix).filter(|rest| rest.len() > 2)?))
    });
    by_prefix
        .filter(|_| !matches!(word, "number" | "issue" | "issues"))
        .or_else(|| Some(("n", word.strip_prefix('n').filter(is_row_word)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shows_more(member: &str) -> bool {
        let (name, value) = member.split_once('=').unwrap();
        let progress =
            ReadProgress { rows_and_pages: Some((2, 1)), counts_links: true, is_first: true };
        progress.shows_more(name, value, "orders")
    }

    #[test]
    fn a_flag_a_count_or_a_token_shows_more() {
        let members = "has_more_page=true hasMore=1 hasmore=true more_records=true moreItemsInCollection=true hasNextPage=true \
            IsTruncated=true exceededTransferLimit=true isLast=false is_last_page=false last=false done=false end_of_stream=false \
            nhits=5 nbHits=5 numFound=5 numberMatched=5 totalElements=5 total_entries=5 recordsTotal=5 totalSize=5 totalcount=5 \
            @odata.count=5 total_orders=5 orders_count=5 estimatedTotalHits=5 items_remaining=1 count=5 \
            nbPages=2 pageCount=2 total_pages=2 totalpages=2 last_page=2 pages=2 number_of_pages=2 \
            next=x nextPageToken=x nextpagetoken=x next_page=2 NextMarker=x @odata.nextLink=x nextRecordsUrl=x nextStart=9 \
            continuationToken=x resumptionToken=x sforce-locator=x offset=itr1 relation=gte";
        for member in members.split_whitespace() {
            assert!(shows_more(member), "{member}");
        }
    }

    #[test]
    fn other_members_do_not() {
        let members = "has_more=false hasNextPage=false nhits=2 total_pages=1 page=3 page_number=3 page_size=100 per_page=100 limit=100 \
            maxResults=50 size=20 number=7 total_amount=500 total_time=31 error_count=9 next_update=2026 nextSyncToken=x \
            next=null next_page=0 offset=0 remaining=4999 ratelimit-remaining=4999 rate_limit_exceeded=true more_info=https://x last=x";
        for member in members.split_whitespace() {
            assert!(!shows_more(member), "{member}");
        }
    }
}
