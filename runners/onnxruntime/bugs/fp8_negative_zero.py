import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[1] x) => (bool[1] y) {
        small = Cast<to = 17>(x)  # FLOAT8E4M3FN
        y = Cast<to = 9>(small)
    }
""")
feed = {"x": np.float32([-0.0])}
expected = [False]
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.array_equal(got, expected, equal_nan=True) else 3)
