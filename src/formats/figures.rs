//! Running totals of a table's columns, by which a row of totals is recognised.

/// A number before its column's decimal mark is known: its value with a decimal point, and with a decimal comma.
#[derive(Debug, Clone, Copy, Default)]
pub struct Figure([f64; 2]);

impl Figure {
    /// Reads `1,249.50`, `-3`, `(€12)` or `2 items`. This runs for every cell, so it is quick rather than strict.
    pub fn of(text: &str) -> Option<Self> {
        if text.starts_with(char::is_alphabetic) {
            return None;
        }
        let bytes = text.as_bytes();
        let start = bytes.iter().position(u8::is_ascii_digit).filter(|start| *start <= 8)?;
        let end = bytes.iter().rposition(u8::is_ascii_digit)?;
        let mut digits: u64 = 0;
        // What the digits are divided by if the decimal mark is a point, and if it is a comma. 0 until that mark is seen.
        let (mut after_point, mut after_comma) = (0_u64, 0_u64);
        for byte in &bytes[start..=end] {
            match byte {
                b'0'..=b'9' => {
                    digits = digits.checked_mul(10)?.checked_add(u64::from(byte - b'0'))?;
                    after_point = after_point.checked_mul(10)?;
                    after_comma = after_comma.checked_mul(10)?;
                }
                b'.' => after_point = 1,
                b',' => after_comma = 1,
                b' ' | b'\'' | 0x80.. => {}
                _ => return None,
            }
        }
        let is_negative =
            bytes[..start].iter().any(|byte| b"-(".contains(byte)) || text.ends_with('-');
        let digits = if is_negative { -(digits as f64) } else { digits as f64 };
        Some(Self([digits / after_point.max(1) as f64, digits / after_comma.max(1) as f64]))
    }

    pub fn exceeds(self, other: Self) -> bool {
        self.0[0] > other.0[0] && self.0[1] > other.0[1]
    }

    pub fn max(self, other: Self) -> Self {
        Self([self.0[0].max(other.0[0]), self.0[1].max(other.0[1])])
    }
}

/// The sum of some figures of one column.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sum {
    total: Figure,
    pub count: usize,
}

impl Sum {
    pub fn add(&mut self, figure: Figure) {
        self.total = Figure([self.total.0[0] + figure.0[0], self.total.0[1] + figure.0[1]]);
        self.count += 1;
    }

    /// The sum of the figures that were added after `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        let total = Figure([0, 1].map(|mark| self.total.0[mark] - earlier.total.0[mark]));
        Self { total, count: self.count - earlier.count }
    }

    pub fn mean(self) -> Self {
        Self { total: Figure(self.total.0.map(|total| total / self.count as f64)), ..self }
    }

    /// Whether `figure` is this sum, but for rounding. A zero is ignored, since it would match by chance.
    pub fn is(self, figure: Figure) -> bool {
        let is_near = |(total, figure): (f64, f64)| {
            figure != 0.0
                && (total - figure).abs() <= (figure.abs() * 1e-2).min(0.011) + figure.abs() * 1e-4
        };
        self.count > 0 && self.total.0.into_iter().zip(figure.0).any(is_near)
    }
}
