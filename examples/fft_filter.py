"""Take the noise out of an image with a low-pass filter, by FFT. Only the result is downloaded."""

import numba_vulkan.numpy as xp


def rings(size):
    y, x = xp.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    return (xp.cos(12 * xp.hypot(x, y)) * xp.exp(-3 * (x * x + y * y))).astype(xp.float32)


def blur(image, pixels):
    """A Gaussian of that standard deviation, as a product of spectra."""
    down = xp.fft.fftfreq(image.shape[0], dtype=xp.float32)[:, None]
    across = xp.fft.rfftfreq(image.shape[1], dtype=xp.float32)
    kept = xp.exp(-2 * (xp.pi * pixels) ** 2 * (down**2 + across**2))
    return xp.fft.irfft2(xp.fft.rfft2(image) * kept, image.shape)


def main(size=1024):
    clean = rings(size)
    noisy = clean + 0.3 * xp.random.default_rng(0).standard_normal(clean.shape, xp.float32)
    filtered = blur(noisy, size / 128)
    print(f"the error falls from {(noisy - clean).std():.3f} to {(filtered - clean).std():.3f}")
    return filtered.get()


if __name__ == "__main__":
    main()
