"""Extended Kalman filter and RTS smoother for a ship tracked by range and bearing."""

import numpy as np


def observe(state):
    return np.array([np.hypot(state[0], state[1]), np.arctan2(state[1], state[0])])


def main():
    rng = np.random.default_rng(17)
    n, dt = 8000, 0.5
    F = np.eye(4)
    F[0, 2] = F[1, 3] = dt
    Q = 0.01 * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(2))
    R = np.diag([5.0, 0.003]) ** 2
    t = np.arange(n) * dt
    truth = np.column_stack([3000 + 900 * np.cos(t / 300), 1500 + 700 * np.sin(t / 190)])
    readings = observe(truth.T).T + rng.normal(size=(n, 2)) * np.sqrt(np.diag(R))
    readings[rng.random(n) < 0.05] = np.nan

    x = np.array([3850.0, 1550.0, 0.0, 0.0])
    P = np.diag([1e4, 1e4, 25.0, 25.0])
    states, covs = [], []
    for z in readings:
        x = F @ x
        P = F @ P @ F.T + Q
        if not np.isnan(z).any():
            r = np.linalg.norm(x[:2])
            H = np.array([[x[0] / r, x[1] / r, 0, 0], [-x[1] / r**2, x[0] / r**2, 0, 0]])
            K = P @ H.T @ np.linalg.inv(H @ P @ H.T + R)
            x = x + K @ (z - observe(x))
            P = (np.eye(4) - K @ H) @ P
        states.append(x)
        covs.append(P)

    smooth = np.array(states)
    for i in reversed(range(n - 1)):
        gain = covs[i].dot(F.T).dot(np.linalg.inv(F @ covs[i] @ F.T + Q))
        smooth[i] += gain @ (smooth[i + 1] - F @ states[i])
    return smooth, np.sqrt(np.mean((smooth[:, :2] - truth) ** 2)), np.trace(P)


if __name__ == "__main__":
    print(main())
