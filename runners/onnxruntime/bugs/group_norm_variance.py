import numpy as np
import onnx.parser
import onnxruntime

model = onnx.parser.parse_model("""
    <ir_version: 11, opset_import: ["": 23]>
    bug (float[1, 1, 2] x, float[1] w, float[1] b) => (float[1, 1, 2] y) {
        y = GroupNormalization<num_groups = 1>(x, w, b)
    }
""")
feed = {"x": np.float32([[[10000, 10001]]]), "w": np.float32([1]), "b": np.float32([0])}
expected = [[[-1, 1]]]
got = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]
print("expected", expected, "got", got)
raise SystemExit(0 if np.allclose(got, expected, rtol=0.01, atol=0) else 3)
