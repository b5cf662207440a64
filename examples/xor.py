"""Learns XOR with twinsor_tensor. After `./just build`: .venv/bin/python examples/xor.py"""

import twinsor_tensor as tt

device = tt.Device.GPU if tt.DeviceManager.device_count() else tt.Device.CPU
bits = tt.Tensor.from_list([[0, 0], [0, 1], [1, 0], [1, 1]], 4, 2, device)
parity = tt.Tensor.from_list([0, 1, 1, 0], 4, 1, device)

net = tt.Sequential([tt.Linear(2, 8, device), tt.ReLU(), tt.Linear(8, 1, device), tt.Sigmoid()])
mse, adam = tt.MSELoss(), tt.Adam(net.parameters(), lr=0.05)
for _ in range(300):
    adam.zero_grad()
    mse(net(bits), parity).backward()
    adam.step()

print([round(value) for value in net(bits).tolist()])
