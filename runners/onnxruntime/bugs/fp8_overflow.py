import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[1] x) => (float[1] y) {
        small = Cast<to = 19, saturate = 0>(x)  # FLOAT8E5M2
        y = Cast<to = 1>(small)
    }
""")
feed = {"x": np.float32([62000])}
expected = [np.inf]
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
