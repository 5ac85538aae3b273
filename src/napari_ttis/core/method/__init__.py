"""The method: clustering, sampling and blending, on two back ends."""
