//! The names that Arm NN's TfLite parser has for LiteRT's and XNNPACK's operators, so that the two can be compared.
//!
//! [`LayerKind`](crate::model::LayerKind) knows further spellings, such as `Relu` for `RELU`.

/// The built-in operators whose kind is not just their own name in camel case.
const BUILT_IN: [(&str, &str); 8] = [
    ("BATCH_MATMUL", "BatchMatMul"),
    ("LOGISTIC", "SIGMOID"),
    ("PADV2", "PadV2"),
    ("POW", "Power"),
    ("RELU6", "RELU6"),
    ("RESIZE_BILINEAR", "Resize"),
    ("RESIZE_NEAREST_NEIGHBOR", "Resize"),
    ("TFLite_Detection_PostProcess", "DetectionPostProcess"),
];

/// XNNPACK's operators whose kind is not just their own name without spaces.
const XNNPACK: [(&str, &str); 13] = [
    ("Average Pooling", "AveragePool2D"),
    ("Batch Matrix Multiply", "BatchMatMul"),
    ("Clamp", "RELU"),
    ("Constant Pad", "Pad"),
    ("Deconvolution", "TransposeConv"),
    ("Divide", "Div"),
    ("Global Average Pooling", "Mean"),
    ("LeakyReLU", "LEAKYRELU"),
    ("Max Pooling", "MaxPool2D"),
    ("Multiply", "Mul"),
    ("PReLU", "Prelu"),
    ("Resize Bilinear", "Resize"),
    ("Subtract", "Sub"),
];

fn look_up(table: &[(&str, &str)], name: &str) -> Option<String> {
    let (_, kind) = table.iter().find(|(known, _)| *known == name)?;
    Some((*kind).into())
}

/// `DepthwiseConv2D` for `DEPTHWISE_CONV_2D`. A custom operator keeps its name.
pub(super) fn of_built_in(node_type: &str) -> String {
    // An operator may describe itself after a slash.
    let name = node_type
        .split_once('/')
        .map_or(node_type, |(name, _)| name);
    if let Some(kind) = look_up(&BUILT_IN, name) {
        return kind;
    }
    if name.contains(char::is_lowercase) {
        return name.into();
    }
    let words = name.split('_').map(|word| match word.split_at_checked(1) {
        Some((first, rest)) if first.starts_with(char::is_alphabetic) => {
            format!("{first}{}", rest.to_lowercase())
        }
        _ => word.into(),
    });
    words.collect()
}

/// XNNPACK names an operator's layout in brackets, as in `Add (ND)` and `Convolution (NHWC, F32) DWConv`.
pub(super) fn is_of_xnnpack(description: &str) -> bool {
    description.contains(" (N")
}

pub(super) fn of_xnnpack(description: &str) -> String {
    let (name, details) = description.split_once(" (").unwrap_or((description, ""));
    let name = name
        .trim_start_matches("Static ")
        .trim_start_matches("Dynamic ");
    let kind = match name {
        "Convolution" if details.ends_with("DWConv") || details.ends_with("VMulCAddC") => {
            "DepthwiseConv2D"
        }
        "Convolution" => "Conv2D",
        // The types are those that it converts from and to. Those of quantised numbers start with Q.
        "Convert" if details.contains(", F32, Q") => "Quantize",
        "Convert" if details.contains(", Q") && details.ends_with("F32)") => "Dequantize",
        _ => return look_up(&XNNPACK, name).unwrap_or_else(|| name.replace(' ', "")),
    };
    kind.into()
}

/// The first word of a description such as the GPU delegate's `convolution_2d 3 -> relu 4`.
pub(super) fn of_other_delegate(description: &str) -> String {
    match description.split(' ').next().unwrap_or(description) {
        "convolution_2d" => "Conv2D".into(),
        "depthwise_convolution" => "DepthwiseConv2D".into(),
        word if word.contains(char::is_uppercase) => of_built_in(word),
        word => of_built_in(&word.to_uppercase()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::LayerKind;

    #[test]
    fn operators_have_the_kinds_of_arm_nns_parser() {
        for (kind, expected) in [
            (of_built_in("DEPTHWISE_CONV_2D"), "DepthwiseConv2D"),
            (of_built_in("MAX_POOL_2D"), "MaxPool2D"),
            (of_built_in("L2_NORMALIZATION"), "L2Normalization"),
            (of_built_in("BATCH_TO_SPACE_ND"), "BatchToSpaceND"),
            (of_built_in("RELU"), "RELU"),
            (of_built_in("HARD_SWISH"), "HARDSWISH"),
            (of_built_in("LceBconv2d"), "LceBconv2d"),
            (
                of_xnnpack("Convolution (NHWC, QC8) DWConv"),
                "DepthwiseConv2D",
            ),
            (of_xnnpack("Convolution (NHWC, F32) GEMM"), "Conv2D"),
            (
                of_xnnpack("Fully Connected (NC, QS8, QC8W) GEMM"),
                "FullyConnected",
            ),
            (of_xnnpack("Convert (NC, QS8, F32)"), "Dequantize"),
            (of_xnnpack("Convert (NC, F32, QD8)"), "Quantize"),
            (of_xnnpack("Static Reshape (NC)"), "Reshape"),
            (of_xnnpack("Sigmoid (NC, QS8)"), "SIGMOID"),
            (of_other_delegate("convolution_2d 3 -> relu 4"), "Conv2D"),
            (of_other_delegate("softmax 30"), "Softmax"),
        ] {
            assert_eq!(LayerKind::new(&kind).as_str(), expected);
        }
    }
}
