//! PNG images, by the share of their pixels that differ.

use std::io::Cursor;
use std::path::Path;

use png::{BitDepth, ColorType, Decoder, Encoder, Transformations};

use super::{Compared, Settings, Side};
use crate::judge::{Outcome, Verdict};
use crate::text::{rough, shown};
use crate::tolerance::Rule;

/// About 11,000 pixels square.
const MAX_PIXELS: u64 = 1 << 27;

/// One step of an 8-bit channel, in steps of a 16-bit one.
const LEVEL: u16 = 257;

struct Image {
    width: u32,
    height: u32,
    channels: usize,
    is_deep: bool,
    data: Vec<u8>,
}

impl Image {
    fn decode(bytes: &[u8]) -> Result<Self, String> {
        let damaged =
            |cause: png::DecodingError| format!("it is cut short, or not a PNG image: {cause}");
        let mut decoder = Decoder::new(Cursor::new(bytes));
        decoder.set_transformations(Transformations::EXPAND);
        let mut reader = decoder.read_info().map_err(damaged)?;
        let (width, height) = reader.info().size();
        if reader.info().is_animated() {
            return Err("it is animated; save each frame as an image of its own".into());
        }
        let size = reader
            .output_buffer_size()
            .filter(|_| u64::from(width) * u64::from(height) <= MAX_PIXELS);
        let mut data = vec![
            0;
            size.ok_or(format!(
                "it claims to be {width} by {height} pixels, and the limit is {MAX_PIXELS} in all"
            ))?
        ];
        let frame = reader
            .next_frame(&mut data)
            .and_then(|frame| reader.finish().map(|()| frame))
            .map_err(damaged)?;
        Ok(Self {
            width,
            height,
            channels: frame.color_type.samples(),
            is_deep: frame.bit_depth == BitDepth::Sixteen,
            data,
        })
    }

    /// As 16-bit RGBA, however it is stored.
    fn pixel(&self, position: usize) -> [u16; 4] {
        let sample = |channel: usize| match (position * self.channels + channel, self.is_deep) {
            (at, true) => u16::from_be_bytes([self.data[2 * at], self.data[2 * at + 1]]),
            (at, false) => u16::from(self.data[at]) * LEVEL,
        };
        let [red, green, blue] = if self.channels < 3 { [0; 3] } else { [0, 1, 2] }.map(sample);
        [
            red,
            green,
            blue,
            if self.channels.is_multiple_of(2) { sample(self.channels - 1) } else { u16::MAX },
        ]
    }
}

/// A failure leaves a picture of where the pixels differ at `picture`.
pub(super) fn compare(
    golden: &Side,
    current: &Side,
    settings: &Settings,
    picture: &Path,
) -> Compared {
    let decode = |side: &Side| Image::decode(&side.bytes).map_err(|cause| side.unreadable(cause));
    let (golden, current) = (decode(golden)?, decode(current)?);
    let _ = std::fs::remove_file(picture);
    let (width, height) = (golden.width, golden.height);
    if (width, height) != (current.width, current.height) {
        let message = format!(
            "is {} by {} pixels, but the golden is {width} by {height}",
            current.width, current.height
        );
        return Ok(Outcome::new(Verdict::Different, message));
    }
    let tolerance = settings.tolerance(Rule::Fixed { rtol: 0.0, atol: 0.0, ulps: 0.0 }, None);
    let levels = if let Rule::Fixed { atol, .. } = tolerance.rule { atol } else { 0.0 };
    let gap = |at: usize| {
        let widest =
            golden.pixel(at).into_iter().zip(current.pixel(at)).map(|(a, b)| a.abs_diff(b)).max();
        f64::from(widest.unwrap_or(0)) / f64::from(LEVEL)
    };
    let all = 0..width as usize * height as usize;
    let (bad, largest) = all.clone().map(gap).fold((0usize, 0.0f64), |(bad, largest), gap| {
        (bad + usize::from(gap > levels), largest.max(gap))
    });
    let share = bad as f64 / all.len() as f64;
    if share <= tolerance.pixels {
        return Ok(Outcome::default());
    }
    // Red on a faint copy of the golden.
    let paint = |at: usize| {
        let grey = 192
            + (golden.pixel(at)[..3].iter().map(|&value| u32::from(value)).sum::<u32>() / 3 / 1040)
                as u8;
        if gap(at) > levels { [220, 0, 0] } else { [grey; 3] }
    };
    let written = encode(width, height, &all.clone().flat_map(paint).collect::<Vec<_>>())
        .map_err(|cause| cause.to_string());
    let written = written.and_then(|bytes| {
        crate::tree::write_atomically(picture, &bytes).map_err(|error| error.message)
    });
    let first = all.clone().find(|&at| gap(at) > levels).unwrap_or(0);
    let message = format!(
        "differs in {bad} of {} pixels ({}%, where {}% may), by up to {} of 255, first at x={} y={}\n{}",
        all.len(),
        rough(100.0 * share),
        rough(100.0 * tolerance.pixels),
        rough(largest),
        first % width as usize,
        first / width as usize,
        written.map_or_else(|cause| cause, |()| format!("diff image: {}", shown(picture))),
    );
    Ok(Outcome::new(Verdict::Different, message))
}

fn encode(width: u32, height: u32, rgb: &[u8]) -> Result<Vec<u8>, png::EncodingError> {
    let mut bytes = Vec::new();
    let mut encoder = Encoder::new(&mut bytes, width, height);
    encoder.set_color(ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(rgb)?;
    writer.finish().map(|()| bytes)
}
