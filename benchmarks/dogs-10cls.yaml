# ImageNet-Dogs at 64x64 (Chrabaszcz et al.), tested on the validation images.
# The IntroGAN paper's two orders are different sets of 30 classes.
name: dogs-10cls
dataset:
  kind: imagenet
  synsets:  # name, WordNet id, the supplement's label
    - [Chihuahua, n02085620, 172]
    - [Japanese_spaniel, n02085782, 98]
    - [Maltese_dog, n02085936, 86]
    - [Pekinese, n02086079, 68]
    - [Shih-Tzu, n02086240, 115]
    - [Blenheim_spaniel, n02086646, 197]
    - [papillon, n02086910, 42]
    - [toy_terrier, n02087046, 88]
    - [Rhodesian_ridgeback, n02087394, 199]
    - [Afghan_hound, n02088094, 97]
    - [basset, n02088238, 160]
    - [beagle, n02088364, 131]
    - [bloodhound, n02088466, 31]
    - [bluetick, n02088632, 179]
    - [black-and-tan_coonhound, n02089078, 41]
    - [Walker_hound, n02089867, 17]
    - [English_foxhound, n02089973, 206]
    - [redbone, n02090379, 180]
    - [borzoi, n02090622, 104]
    - [Irish_wolfhound, n02090721, 76]
    - [Italian_greyhound, n02091032, 188]
    - [whippet, n02091134, 19]
    - [Ibizan_hound, n02091244, 203]
    - [Norwegian_elkhound, n02091467, 62]
    - [otterhound, n02091635, 30]
    - [Saluki, n02091831, 65]
    - [Scottish_deerhound, n02092002, 20]
    - [Weimaraner, n02092339, 24]
    - [Staffordshire_bullterrier, n02093256, 44]
    - [American_Staffordshire_terrier, n02093428, 169]
    - [Norwich_terrier, n02094258, 144]
    - [Airedale, n02096051, 32]
    - [Dandie_Dinmont, n02096437, 26]
    - [Boston_bull, n02096585, 112]
    - [curly-coated_retriever, n02099429, 143]
    - [clumber, n02101556, 93]
    - [cocker_spaniel, n02102318, 190]
    - [Irish_water_spaniel, n02102973, 116]
    - [kuvasz, n02104029, 140]
    - [schipperke, n02104365, 67]
    - [komondor, n02105505, 96]
    - [collie, n02106030, 123]
    - [Doberman, n02107142, 111]
    - [miniature_pinscher, n02107312, 186]
    - [Bernese_mountain_dog, n02107683, 85]
    - [Appenzeller, n02107908, 114]
    - [boxer, n02108089, 129]
    - [French_bulldog, n02108915, 81]
    - [Siberian_husky, n02110185, 2]
    - [Samoyed, n02111889, 178]
    - [Pomeranian, n02112018, 117]
    - [chow, n02112137, 167]
    - [toy_poodle, n02113624, 105]
    - [miniature_poodle, n02113712, 48]
    - [Mexican_hairless, n02113978, 45]
image_size: 64
classes_per_experience: 10
mirror: true
orders:
  - [Chihuahua, Japanese_spaniel, Maltese_dog, Pekinese, Shih-Tzu, Blenheim_spaniel, papillon, toy_terrier,
     Rhodesian_ridgeback, Afghan_hound, basset, beagle, bloodhound, bluetick, black-and-tan_coonhound, Walker_hound,
     English_foxhound, redbone, borzoi, Irish_wolfhound, Italian_greyhound, whippet, Ibizan_hound,
     Norwegian_elkhound, otterhound, Saluki, Scottish_deerhound, Weimaraner, Staffordshire_bullterrier,
     American_Staffordshire_terrier]
  - [Rhodesian_ridgeback, Irish_water_spaniel, boxer, Doberman, Samoyed, Bernese_mountain_dog, miniature_pinscher,
     Norwegian_elkhound, Pomeranian, collie, Dandie_Dinmont, Mexican_hairless, curly-coated_retriever, Appenzeller,
     schipperke, Siberian_husky, French_bulldog, cocker_spaniel, chow, Airedale, Pekinese, toy_poodle, Afghan_hound,
     komondor, Boston_bull, miniature_poodle, clumber, kuvasz, Norwich_terrier, Scottish_deerhound]
