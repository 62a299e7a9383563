# Give --data-dir if you have the data already. IntroGAN has the first 30 classes as 3 x 10, like the paper's Dogs.
benchmark: tinyimagenet-20cls
strategy:
  - slda
  - name: introgan
    set:
      classes_per_experience: 10
      class_order: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19,
                    20, 21, 22, 23, 24, 25, 26, 27, 28, 29]
