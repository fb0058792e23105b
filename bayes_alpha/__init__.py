"""How far must an input move for a model you cannot see to decide differently, with probability α?"""

from bayes_alpha.beliefs import Belief, GaussianBelief, SampledBelief, load_belief, mixture
from bayes_alpha.solvers import Constraints, solve, to_frame
