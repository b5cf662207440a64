import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[1] x, int64[2] i, float[2] updates) => (float[1] y) {
        y = ScatterElements<reduction = "min">(x, i, updates)
    }
""")
feed = {"x": np.float32([1]), "i": np.int64([0, 0]), "updates": np.float32([np.nan, 3])}
expected = "nan or 1"
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got[0])
raise SystemExit(0 if np.isnan(got[0]) or got[0] == 1 else 3)
