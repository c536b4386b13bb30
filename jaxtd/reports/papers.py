"""What the methods cite for software, decoding and scores. An encoder's or a model's paper stands with its entry."""

from jaxtd.models.parts import Paper

JAX = Paper(
    "Bradbury J, Frostig R, Hawkins P, Johnson MJ, Leary C, Maclaurin D, Necula G, Paszke A, VanderPlas J, "
    "Wanderman-Milne S, Zhang Q",
    2018,
    "JAX: composable transformations of Python+NumPy programs. Software, https://github.com/jax-ml/jax.",
)
FLAX = Paper(
    "Heek J, Levskaya A, Oliver A, Ritter M, Rondepierre B, Steiner A, van Zee M",
    2020,
    "Flax: a neural network library and ecosystem for JAX. Software, https://github.com/google/flax.",
)
FLOW = Paper(
    "Kroeger T, Timofte R, Dai D, Van Gool L",
    2016,
    "Fast optical flow using dense inverse search. European Conference on Computer Vision. arXiv:1603.03590.",
)
BLENDING = Paper(
    "Caruana R, Niculescu-Mizil A, Crew G, Ksikes A",
    2004,
    "Ensemble selection from libraries of models. Proceedings of the 21st International Conference on Machine "
    "Learning, 18. doi:10.1145/1015330.1015432.",
)
VITERBI = Paper(
    "Viterbi AJ",
    1967,
    "Error bounds for convolutional codes and an asymptotically optimum decoding algorithm. IEEE Transactions on "
    "Information Theory 13(2), 260-269. doi:10.1109/TIT.1967.1054010.",
)
WILSON = Paper(
    "Wilson EB",
    1927,
    "Probable inference, the law of succession, and statistical inference. Journal of the American Statistical "
    "Association 22(158), 209-212. doi:10.1080/01621459.1927.10502953.",
)
KAPPA = Paper(
    "Cohen J",
    1960,
    "A coefficient of agreement for nominal scales. Educational and Psychological Measurement 20(1), 37-46. "
    "doi:10.1177/001316446002000104.",
)
SEGMENTS = Paper(
    "Lea C, Flynn MD, Vidal R, Reiter A, Hager GD",
    2017,
    "Temporal convolutional networks for action segmentation and detection. Proceedings of the IEEE Conference on "
    "Computer Vision and Pattern Recognition, 156-165.",
)
