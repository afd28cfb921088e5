# LambdaMART's gradients and NDCG.
