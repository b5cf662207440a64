import numpy as np
import onnx.checker
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[0, 1, 2] x, int64[6] pads) => (float[0, 1, 4] y) {
        y = Pad<mode = "wrap">(x, pads)
    }
""")
feed = {"x": np.zeros((0, 1, 2), np.float32), "pads": np.int64([0, 0, 1, 0, 0, 1])}
expected = np.zeros((0, 1, 4))
onnx.checker.check_model(model, full_check=True)
try:
    got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
except Exception as error:
    print("expected", expected, "got", error)
    raise SystemExit(3) from None
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
