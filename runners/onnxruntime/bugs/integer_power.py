import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (int64[1] x, int64[1] n) => (int64[1] y) {
        y = Pow(x, n)
    }
""")
feed = {"x": np.int64([3]), "n": np.int64([35])}
expected = [3**35]
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
